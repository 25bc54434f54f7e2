import { token } from "./api.js";
import { h } from "./dom.js";
import { notice } from "./parts.js";

export function signInPage(_visit, { problem, done }) {
  const submit = (event) => {
    event.preventDefault();
    token.set(new FormData(event.target).get("token"));
    event.target.reset();
    done();
  };
  return {
    title: () => "Sign in",
    render: () => h("section", { id: "sign-in" }, h("h1", "Sign in"),
      problem && notice("bad", problem.message, "A link that the server printed lasts until the server stops."),
      h("p", "Open the link that the server printed when it started, or paste a token from ", h("code", "sbx token user NAME"), "."),
      h("form.row", { onsubmit: submit },
        h("input", { name: "token", type: "password", required: true, autocomplete: "off", placeholder: "sbx_user_…", "aria-label": "Token" }),
        h("button.main", "Sign in"))),
  };
}
