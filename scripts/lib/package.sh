# shellcheck shell=bash
# Packs a release build as a tarball and a Debian package, into target/package.

package_extension() {
    local major version out=$PWD/target/package
    major=$(postgres_major "$1")
    version=$(extension_version)
    local name=postgresql-$major-webhooks root=$out/root
    local bundle=$root/$name-$version
    umask 022
    rm -rf "$root"

    # The tarball is laid out by role, so that it suits any installation of this major.
    install_extension "$1" release "$root/built"
    install -D -t "$bundle/lib" "$root/built$("$1" --pkglibdir)/webhooks.so"
    strip --strip-unneeded --remove-section=.comment "$bundle/lib/webhooks.so"
    install -D -m 644 -t "$bundle/share/extension" "$root/built$("$1" --sharedir)"/extension/*
    install_manual "$bundle"
    tar --create --gzip --owner=0 --group=0 --directory="$root" \
        --file="$out/$name-$version-linux-$(dpkg --print-architecture).tar.gz" "${bundle##*/}"

    lay_out_deb "$root/deb" "$bundle" "$major" "$version"
    dpkg-deb --root-owner-group --build "$root/deb" "$out" >/dev/null
    rm -rf "$root"
    say "Built:"
    ls -1 "${out#"$PWD"/}/$name"[-_]"$version"*
}

# With the files that the manual tells users to run or copy.
install_manual() {
    mkdir -p "$1"
    cp -r --no-preserve=mode README.md CHANGELOG.md docs examples monitoring "$1"
    find "$1" -name __pycache__ -prune -exec rm -r {} +
}

# Usage: lay_out_deb DIRECTORY BUNDLE MAJOR VERSION
lay_out_deb() {
    local deb=$1 bundle=$2 major=$3 version=$4-1 name=postgresql-$3-webhooks maintainer
    local doc=$deb/usr/share/doc/$name
    maintainer=$(packager)
    say "The package's maintainer is $maintainer. DEBFULLNAME and DEBEMAIL name another."
    install -D -m 644 -t "$deb/usr/lib/postgresql/$major/lib" "$bundle"/lib/*
    install -D -m 644 -t "$deb/usr/share/postgresql/$major/extension" "$bundle"/share/extension/*
    install_manual "$doc"
    gzip -9n <CHANGELOG.md >"$doc/changelog.gz"
    gzip -9n >"$doc/changelog.Debian.gz" <<CHANGELOG
$name ($version) UNRELEASED; urgency=medium

  * Built with "make package". See changelog.gz for the changes.

 -- $maintainer  $(date --rfc-email)
CHANGELOG
    mkdir "$deb/DEBIAN"
    (cd "$deb" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
    cat >"$deb/DEBIAN/control" <<CONTROL
Package: $name
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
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
}

# Prints "Name <address>" for whoever builds the package. It looks where dch does, and tries git's
# identity before the login account.
packager() {
    local name=${DEBFULLNAME:-} address=${DEBEMAIL:-${EMAIL:-}} with_name='^(.*[^ ]) *<(.*)>$'
    if [[ $address =~ $with_name ]]; then
        name=${name:-${BASH_REMATCH[1]}} address=${BASH_REMATCH[2]}
    fi
    : "${name:=$(git config user.name 2>/dev/null)}"
    : "${name:=$(getent passwd "$EUID" | cut -d: -f5 | cut -d, -f1)}"
    : "${address:=$(git config user.email 2>/dev/null)}"
    : "${address:=$(id -un)@$(cat /etc/mailname 2>/dev/null || uname -n)}"
    echo "${name:-$(id -un)} <$address>"
}

# dpkg-shlibdeps insists on a source package's layout. Postgres itself provides the symbols that it
# would warn about.
library_dependencies() (
    cd "$1/.." || exit
    install -D /dev/null debian/control
    dpkg-shlibdeps --warnings=0 -O "$1"/usr/lib/postgresql/*/lib/webhooks.so | sed 's/^shlibs:Depends=//'
)
