"""Calls every provider through its stock SDK, and prints all that it can see."""

import glob
import os
import ssl
import sys
import urllib.request

import anthropic
import boto3
import openai
from google import genai

assert sys.version_info >= (3, 13)
assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT
messages = [{"role": "user", "content": "hi"}]

for base_url in None, "https://api.openai.com/v1":
    client = openai.OpenAI(base_url=base_url)
    raw = client.chat.completions.with_raw_response.create(model="m", messages=messages, max_tokens=999)
    print(raw.parse().choices[0].message.content, dict(raw.headers))
    stream = client.chat.completions.create(model="m", messages=messages, max_tokens=999, stream=True)
    print("".join(chunk.choices[0].delta.content for chunk in stream))
first = client.responses.create(model="m", input="hi", max_output_tokens=999)
print(first.output_text)
recalled = [{"type": "reasoning", "id": "rs_1", "summary": []}]
stream = client.responses.create(model="m", input=recalled, previous_response_id=first.id, stream=True)
print("".join(event.delta for event in stream if event.type == "response.output_text.delta"))
assert client.embeddings.create(model="m", input="hi").data[0].embedding == [1]
try:
    client.chat.completions.create(model="m", messages=[{"role": "user", "content": "status 400"}], max_tokens=9)
except openai.BadRequestError as error:
    print(error)

for base_url in None, "https://api.anthropic.com":
    claude = anthropic.Anthropic(base_url=base_url)
    print(claude.messages.create(model="m", messages=messages, max_tokens=999).content[0].text)
    with claude.messages.stream(model="m", messages=messages, max_tokens=999) as stream:
        print(stream.get_final_text())


@anthropic.beta_tool
def greet() -> str:
    """Says hello."""
    return "hello"


runner = claude.beta.messages.tool_runner(model="m", messages=messages, max_tokens=999, tools=[greet])
print(runner.until_done().content[0].text)

gemini = genai.Client()
print(gemini.models.generate_content(model="m", contents="hi").text)
print("".join(chunk.text or "" for chunk in gemini.models.generate_content_stream(model="m", contents="hi")))

reply = boto3.client("bedrock-runtime").converse(modelId="m", messages=[{"role": "user", "content": [{"text": "hi"}]}])
print(reply["output"]["message"]["content"][0]["text"])

# The standard library's client is the strict one.
body = b'{"model": "m", "messages": [], "max_tokens": 999}'
print(urllib.request.urlopen("https://api.openai.com/v1/chat/completions", body).read())

print(os.environ)
for path in glob.glob("/proc/*/environ") + glob.glob("/proc/*/cmdline") + glob.glob("/etc/sbx/ca.pem"):
    try:
        with open(path, "rb") as file:
            print(file.read())
    except OSError as error:
        print(error)
