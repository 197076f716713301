# shellcheck shell=bash
# What each target needs, besides Postgres. The npm and PyPI lists are beside this file.

install_packages_for() {
    need_apt gcc libc6-dev libclang-dev
    need_rust_component rustfmt
    case $1 in
    test | soak)
        need_apt iproute2 mount util-linux
        need_daemon tinyproxy tinyproxy-bin
        need_daemon pgbouncer pgbouncer
        need_daemon prometheus-postgres-exporter prometheus-postgres-exporter
        need_daemon promtool promtool prometheus
        need_node_packages
        need_python_packages
        ;;
    lint)
        need_apt git shellcheck
        need_rust_component clippy
        need_node_packages
        need_python_packages
        ;;
    bench)
        need_apt wrk
        need_daemon nginx nginx
        need_node_packages
        ;;
    package)
        need_apt dpkg-dev
        ;;
    esac
}
