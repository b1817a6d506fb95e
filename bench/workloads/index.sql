-- Fills, indexes and groups 300,000 rows: calls and returns dominate.
CREATE TABLE item(id INTEGER PRIMARY KEY, bucket INTEGER, label TEXT);
INSERT INTO item
  SELECT value, value * 6007 % 10009, printf('item %d', value * 37 % 100003) FROM generate_series(1, 300000);
CREATE INDEX item_by_bucket ON item(bucket, label);
SELECT count(*), count(DISTINCT label), sum(bucket) FROM item;
SELECT bucket, count(*) AS size FROM item GROUP BY bucket ORDER BY size DESC, bucket LIMIT 3;
