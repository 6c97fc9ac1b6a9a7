#!/bin/sh
# Install those of the named Debian packages that are missing. Asks for sudo only if there are any.
set -eu
if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu: see to it that the like of these are installed: $*" >&2
    exit 0
fi
missing=""
for package in "$@"; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
echo "Installing system packages:$missing"
sudo=""
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
