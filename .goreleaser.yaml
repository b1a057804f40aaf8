# docs/install.md says how to make a release, and deploy/check-release tries one.
version: 2
project_name: fullbore

before:
  hooks:
    - mkdir -p completions
    - sh -c 'for shell in bash zsh fish; do CGO_ENABLED=0 go run -trimpath ./cmd/fullbore completion $shell >completions/fullbore.$shell || exit; done'

builds:
  - main: ./cmd/fullbore
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    # Symbols stay, so that perf can name functions.
    ldflags: ["-w -X {{.ModulePath}}/internal/cli.release=v{{.Version}}"]
    mod_timestamp: "{{.CommitTimestamp}}"

archives:
  - formats: [tar.gz]
    format_overrides: [{goos: windows, formats: [zip]}]
    wrap_in_directory: true
    files: [README.md, docs, completions]

nfpms:
  - formats: [deb]
    maintainer: fullbore
    section: net
    priority: optional
    description: |-
      API gateway and load tester
      A gateway for HTTP/1.1, HTTP/2, gRPC and framed TCP, with a load tester,
      a cache warmer, and profilers for Go programs.
    dependencies: [passwd, logrotate]
    recommends: [ca-certificates]
    contents:
      - {src: deploy/systemd/fullbore.service, dst: /usr/lib/systemd/system/fullbore.service}
      - {src: deploy/systemd/fullbore.socket, dst: /usr/lib/systemd/system/fullbore.socket}
      - {src: deploy/systemd/fullbore.yaml, dst: /etc/fullbore/fullbore.yaml, type: config}
      - {src: deploy/systemd/fullbore.logrotate, dst: /etc/logrotate.d/fullbore, type: config, file_info: {mode: 0644}}
      - {src: completions/fullbore.bash, dst: /usr/share/bash-completion/completions/fullbore}
      - {src: completions/fullbore.zsh, dst: /usr/share/zsh/vendor-completions/_fullbore}
      - {src: completions/fullbore.fish, dst: /usr/share/fish/vendor_completions.d/fullbore.fish}
      - {src: README.md, dst: /usr/share/doc/fullbore/README.md}
      - {src: docs, dst: /usr/share/doc/fullbore/docs, type: tree}
    scripts:
      postinstall: deploy/debian/postinst
      preremove: deploy/debian/prerm

checksum:
  name_template: checksums.txt

# The project has no host yet, so a release ends in dist/.
release: {disable: true}
changelog: {disable: true}
