# shellcheck shell=bash
# Packs a release build as a tarball and a Debian package, into target/package.

package_extension() {
    local major version architecture name out=$PWD/target/package root=$PWD/target/package/root
    major=$(postgres_major "$1")
    version=$(extension_version)
    architecture=$(dpkg --print-architecture)
    name=postgresql-$major-webhooks
    umask 022
    rm -rf "$root"

    # The tarball is laid out by role, so that it suits any installation of this major.
    install_extension "$1" release "$root/built"
    local bundle=$root/$name-$version
    install -D -t "$bundle/lib" "$root/built$("$1" --pkglibdir)/webhooks.so"
    strip --strip-unneeded "$bundle/lib/webhooks.so"
    install -D -m 644 -t "$bundle/share/extension" "$root/built$("$1" --sharedir)"/extension/*
    install -m 644 README.md "$bundle"
    tar --create --gzip --owner=0 --group=0 --directory="$root" \
        --file="$out/$name-$version-linux-$architecture.tar.gz" "${bundle##*/}"

    local deb=$root/deb
    install -D -m 644 -t "$deb/usr/lib/postgresql/$major/lib" "$bundle"/lib/*
    install -D -m 644 -t "$deb/usr/share/postgresql/$major/extension" "$bundle"/share/extension/*
    install -D -m 644 -t "$deb/usr/share/doc/$name" README.md
    mkdir "$deb/DEBIAN"
    cat >"$deb/DEBIAN/control" <<CONTROL
Package: $name
Version: $version-1
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The webhooks maintainers} <${DEBEMAIL:-maintainers@webhooks.invalid}>
Installed-Size: $(du -sk "$deb/usr" | cut -f1)
Depends: postgresql-$major, ca-certificates, $(library_dependencies "$deb")
Section: database
Priority: optional
Description: signed, retried, recorded webhooks from PostgreSQL $major
 Events are queued in the transaction that causes them. A background worker
 signs them, delivers them over HTTPS, retries failures and keeps the history.
 .
 Add "webhooks" to shared_preload_libraries and restart the server.
CONTROL
    dpkg-deb --root-owner-group --build "$deb" "$out" >/dev/null
    rm -rf "$root"
    say "Built:"
    ls -1 "${out#"$PWD"/}/$name"[-_]"$version"*
}

# dpkg-shlibdeps insists on a source package's layout. Postgres itself provides the symbols that it
# would warn about.
library_dependencies() (
    cd "$1/.." || exit
    install -D /dev/null debian/control
    dpkg-shlibdeps --warnings=0 -O "$1"/usr/lib/postgresql/*/lib/webhooks.so | sed 's/^shlibs:Depends=//'
)
