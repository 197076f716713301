# shellcheck shell=bash
# Builds and installs pg-webhooks, which needs no Postgres.

# Usage: build_program dev|release
build_program() {
    cargo build -p pg-webhooks --profile "$1"
}

# Usage: install_program dev|release BIN_DIRECTORY [as_root]
install_program() {
    "${@:3}" install -D -m 755 -t "$2" "target/${1/dev/debug}/pg-webhooks"
}
