# shellcheck shell=bash
# Real tools, each of which meets what the one before it has only just written.

"$PYTHON" - <<'END'
import os
for number in range(60):
    os.makedirs(f"made/{number % 3}/{number % 2}", exist_ok=True)
    with open(f"made/{number % 3}/{number % 2}/{number}", "w") as file:
        file.write(f"{number}\n" * number * 100)
os.symlink("0/0/6", "made/link")
os.chmod("made/1/1/1", 0o400)
END
tar -c --sort=name --mtime=@1000000000 -f packed.tar made
mkdir unpacked
tar -xf packed.tar -C unpacked
cp -a unpacked/made copied
touch -d @1100000000 unpacked
diff -r made copied
gzip -nk packed.tar
mv packed.tar.gz moved.gz
zcat moved.gz | cmp - packed.tar

seq 1000 >numbers
seq 1001 2000 >>numbers
sort -rn numbers >sorted
sed -i s/1/one/ sorted
(echo first; head -3 sorted; echo last) >joined
wc -l <joined
cat joined
stat -c '%n %s %a %h' numbers sorted joined

printf '#!/bin/sh\necho "script $1"\n' >script
chmod +x script
./script ran
"$PROGRAMS/cat_static" joined
echo later >joined
"$PROGRAMS/cat_static" joined

"$PYTHON" - <<'END'
import mmap, os, shutil, sqlite3, tempfile
for attempt in range(2):
    os.makedirs("array/0/0", exist_ok=True)
    for chunk in range(5):
        with tempfile.NamedTemporaryFile(dir="array/0/0", delete=False) as file:
            file.write(bytes([attempt]) * 5000)
        os.replace(file.name, f"array/0/0/{chunk}")
    print(sorted(os.listdir("array/0/0")), open("array/0/0/4", "rb").read(2))
    if not attempt:
        shutil.rmtree("array")
with open("mapped", "w+b") as file:
    file.truncate(8192)
    mmap.mmap(file.fileno(), 8192)[4096:4099] = b"map"
print(open("mapped", "rb").read().strip(b"\0"))
with sqlite3.connect("table.db") as db:
    db.execute("create table t (n)")
    db.executemany("insert into t values (?)", [(n,) for n in range(100)])
print(sqlite3.connect("table.db").execute("select sum(n) from t").fetchone())
END
rm -r made
ls
