"""Encodes and decodes 60,000 records as JSON, six times: calls and indirect jumps over much code."""

import json

records = [{"key": n, "label": f"item {n}", "groups": [str(n % 5), str(n % 13)]} for n in range(60000)]
checksum = 0
for _ in range(6):
    decoded = json.loads(json.dumps(records))
    checksum += sum(len(record["label"]) + record["key"] % 3 for record in decoded)
print(checksum)
