name: sbx
version: ${VERSION}
arch: ${ARCH}
section: devel
priority: optional
maintainer: The sbx project
description: |-
  Runner for batches of untrusted jobs, such as AI-agent evaluations
  Each job gets a fresh sandbox with enforced limits, and one result.
  No service is enabled or started by installing it.
recommends: [ca-certificates]
suggests: [crun, runsc, e2fsprogs]
contents:
  - {src: "${WORK}/sbx", dst: /usr/bin/sbx, expand: true, file_info: {mode: 0755}}
  - {src: "${WORK}/deploy/systemd/sbx-serve.service", dst: /usr/lib/systemd/system/, expand: true, file_info: &readable {mode: 0644}}
  - {src: "${WORK}/deploy/systemd/sbx-worker.service", dst: /usr/lib/systemd/system/, expand: true, file_info: *readable}
  - {src: "${WORK}/deploy/systemd/sbx-scheduler.service", dst: /usr/lib/systemd/system/, expand: true, file_info: *readable}
  - {src: deploy/systemd/sbx.sysusers, dst: /usr/lib/sysusers.d/sbx.conf, file_info: *readable}
  - {src: "${WORK}/completions/bash", dst: /usr/share/bash-completion/completions/sbx, expand: true, file_info: *readable}
  - {src: "${WORK}/completions/zsh", dst: /usr/share/zsh/vendor-completions/_sbx, expand: true, file_info: *readable}
  - {src: "${WORK}/completions/fish", dst: /usr/share/fish/vendor_completions.d/sbx.fish, expand: true, file_info: *readable}
  - {src: "${WORK}/NOTICES", dst: /usr/share/doc/sbx/copyright, expand: true, file_info: *readable}
  # Not under /usr/share/doc, which slim systems leave out.
  - {src: "${WORK}/README.md", dst: /usr/share/sbx/, expand: true, file_info: *readable}
  - {src: "${WORK}/docs", dst: /usr/share/sbx/docs, expand: true, file_info: *readable}
  - {src: "${WORK}/examples", dst: /usr/share/sbx/examples, expand: true, file_info: *readable}
  - {src: "${WORK}/deploy", dst: /usr/share/sbx/deploy, expand: true, file_info: *readable}
  - {dst: /etc/sbx, type: dir, file_info: {mode: 0755}}
scripts:
  postinstall: deploy/dist/postinst
  preremove: deploy/dist/prerm
