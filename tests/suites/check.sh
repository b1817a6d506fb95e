# shellcheck shell=sh
# Usage: check NAME GOT EXPECTED
check() {
  [ "$2" = "$3" ] || { echo "$1 gave '$2', not '$3'"; exit 2; }
  echo "--- PASS: $1"
}
