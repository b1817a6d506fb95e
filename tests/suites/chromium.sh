#!/bin/sh
# Has a headless browser load a local page, whose script computes a sum. The arguments are Chromium's.
set -eu
# shellcheck source=check.sh
. "$(dirname "$0")/check.sh"

cat >/tmp/page.html <<'PAGE'
<p id=sum></p>
<script>
let total = 0;
for (let n = 1; n <= 100000; ++n) total += n;
document.getElementById("sum").textContent = total;
</script>
PAGE
# A child has 15 s to start by default, which is too little on a busy machine, one thread at a time.
chromium --headless --ipc-connection-timeout=300 "$@" --dump-dom file:///tmp/page.html >/tmp/dom.html
check script "$(sed -n 's/.*<p id="sum">\([0-9]*\)<.*/\1/p' /tmp/dom.html)" $((100000 * 100001 / 2))
