"""Real programs doing real work: for each, a shell script whose output does not vary.

A script runs in an empty folder. $SOURCE is this project and $WORDS a file of 200,000 lines.
"""

PYTHON = r"""/usr/bin/python3 - <<'END'
import concurrent.futures, hashlib, json, multiprocessing, os, re, sqlite3, subprocess, zlib
words = open(os.environ["WORDS"]).read().split()
def digest(start):
    text = json.dumps([{word: [word * 40] * 3} for word in words[start:start + 8000]])
    return hashlib.md5(repr(json.loads(zlib.decompress(zlib.compress(text.encode(), 1)))).encode())
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    print([found.hexdigest() for found in pool.map(digest, range(0, 48000, 8000))])
with multiprocessing.Pool(2) as pool:
    print(pool.map(len, [re.findall(letter + r"\w+", " ".join(words)) for letter in "abc"]))
db = sqlite3.connect(":memory:")
db.execute("create table t(word)")
db.executemany("insert into t values (?)", zip(words[:50000]))
print(db.execute("select count(distinct word) from t").fetchone(), subprocess.getoutput("echo hi"))
END"""

PERL = r"""perl -Mthreads -MDigest::MD5=md5_hex -e '
    open my $file, "<", $ENV{WORDS}; my @words = map { split } (<$file>)[0 .. 30000];
    sub work { my %index; push @{$index{substr $_, 0, $_[0]}}, $_ x 9 for @words;
               md5_hex(map { join ",", $_, @{$index{$_}} } sort keys %index) }
    print $_->join, "\n" for map { threads->create(\&work, $_) } 2, 3;
    print work(4), "\n"; wait if fork'"""

SQLITE = r"""sqlite3 test.db 'pragma threads = 2; pragma cache_size = -20000; pragma synchronous = 0;
    create table t(id integer primary key, text);
    insert into t select value, hex(sha3(value)) from generate_series(1, 100000);
    create index by_text on t(text); delete from t where id % 3 = 0;
    select count(*), hex(sha3(group_concat(text))) from (select text from t order by text desc);
    pragma integrity_check'"""

GIT = r"""export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@localhost}
    export GIT_{AUTHOR,COMMITTER}_DATE=2020-01-01T00:00Z
    git init -q -b main one && cd one && split -l 20000 "$WORDS"
    for edit in 1 2 3; do sed -i "$edit~50s/a/$edit/" x*; git add .; git commit -qm $edit; done
    git -c pack.threads=2 gc -q; git clone -q --no-local . ../two; git -C ../two fsck
    git log -p --stat | md5sum; git blame xaa | md5sum; git grep -c abc"""

COMPILE = r""" -O2 -march=x86-64-v2 -S -o - -D_GNU_SOURCE -I"$SOURCE" \
    "$SOURCE/libisogc/collect/mark.c" | md5sum"""

CXX = r"""cat > test.cc <<'END'
#include <iostream>
#include <map>
#include <string>
#include <thread>
int main() {
    std::map<std::string, std::string> index;
    std::thread([&] { for (std::string word; std::cin >> word;) index[word] += word; }).join();
    std::cout << index.size() << ' ' << index.rbegin()->second << '\n';
}
END
g++ -O1 test.cc -o test && md5sum test && ./test < "$WORDS" """

RUBY = r"""ruby -rdigest -e '
    words = File.read(ENV["WORDS"]).split.first(100_000)
    fibers = words.each_slice(1000).map { |slice| Fiber.new {
        kept = []; slice.each_slice(100) { |part| kept << part.join * 20; Fiber.yield }; kept } }
    10.times { fibers.each(&:resume) }
    puts Digest::MD5.hexdigest(fibers.map(&:resume).join)
    p 3.times.map { |n| Thread.new { words.group_by { |word| word[0, n + 2] }.size } }.map(&:value)
    each = words.each; p 3.times.map { each.next }; Process.wait(fork { p words.sort.last })'"""

NODE = r"""node -e '
    const { Worker } = require("worker_threads"), zlib = require("zlib"), fs = require("fs");
    const digest = data => require("crypto").createHash("md5").update(data).digest("hex");
    (async () => {
        const text = await fs.promises.readFile(process.env.WORDS, "utf8"), index = new Map;
        for (const word of text.split(/\s/)) index.set(word, Buffer.from(word.repeat(30)));
        for (let i = 0; i < 4; i++)
            console.log(digest(await new Promise(done => zlib.gzip(text.slice(i), (_, z) => done(z)))));
        console.log(digest(Buffer.concat([...index.values()])));
        new Worker("console.log(Array.from({ length: 3e5 }, String).length)", { eval: true });
    })()'"""

JAVA = r"""cat > Test.java <<'END'
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;
import java.util.stream.*;
public class Test {
    public static void main(String[] arguments) throws Exception {
        List<String> lines = Files.readAllLines(Path.of(System.getenv("WORDS")));
        for (int round = 0; round < 6; round++) {
            int length = round + 1;
            System.out.println(lines.parallelStream().collect(Collectors.groupingBy(
                line -> line.substring(0, length), TreeMap::new, Collectors.counting())).hashCode());
            for (int i = 0; i < 100; i++)
                ByteBuffer.allocateDirect(100_000).putInt(i);
            System.gc();
        }
    }
}
END
java -Xmx256m -XX:-UsePerfData Test.java"""

LUA = r"""lua5.4 -e '
    local lines, sum = {}, 0
    for line in io.lines(os.getenv("WORDS")) do lines[#lines + 1] = line:rep(3) end
    table.sort(lines)
    local each = coroutine.wrap(function() for _, line in ipairs(lines) do coroutine.yield(line) end end)
    for line in each do pcall(error, { line }); sum = sum + select(2, line:gsub("a", "b")) end
    print(#lines, sum, lines[1000])'"""

MAKE = r"""cat > Makefile <<'END'
LIST := $(wordlist 1,30000,$(sort $(file < $(WORDS))))
all: $(addsuffix .out,00 01 02 03 04 05 06 07); @cat $^ | md5sum
%.out: ; @$(file > $*.in,$(patsubst $*%,%$*,$(filter $*%,$(LIST)))) tr ' ' '\n' < $*.in > $@
END
unset MAKEFLAGS MAKELEVEL
make -j2"""

CMAKE = r"""cat > test.cmake <<'END'
file(STRINGS $ENV{WORDS} lines LIMIT_COUNT 50000)
list(SORT lines)
list(TRANSFORM lines REPLACE "a(.)" "\\1")
string(MD5 digest "${lines}")
message(STATUS ${digest})
END
cmake -P test.cmake"""

GDB = r"""gcc -g -D_GNU_SOURCE -I"$SOURCE" "$SOURCE"/tests/programs/{harness,shapes}.c -o test
    gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'break main' -ex run -ex 'ptype Shared' \
        -ex 'print case_count' -ex 'python print(len(gdb.execute("info functions", False, True)) > 0)' \
        -ex 'print sizeof ledger' -ex kill ./test | grep -v 'argv=\|process\|thread_db'"""

# Each name is the program whose collections the test looks for.
WORKLOADS = {
    "python3": PYTHON, "perl": PERL, "sqlite3": SQLITE, "git": GIT, "cc1": "gcc" + COMPILE,
    "cc1plus": CXX, "clang": "clang" + COMPILE, "ruby": RUBY, "node": NODE, "java": JAVA,
    "lua5.4": LUA, "make": MAKE, "cmake": CMAKE, "gdb": GDB,
    "bash": r"""declare -A seen; mapfile -n 30000 lines < "$WORDS"
        for line in "${lines[@]}"; do seen[${line:0:3}]+=${line//a/b}; done
        echo ${#seen[@]} "$(echo "${seen[abc]}" | tr a-z A-Z)" """,
    "sort": r"""sort --parallel=2 -S 8M "$WORDS" "$WORDS" | uniq -c | tac | cut -c5- | sha256sum""",
    "tsort": r"""tr ' ' '\n' < "$WORDS" | awk '{ print $1, $1 "x" }' | tsort | wc""",
    "gawk": r"""gawk '{ n[$1] = n[$1] $2 } END { print asorti(n, keys), n[keys[99]] }' "$WORDS" """,
    "sed": r"""sed -E -n '1,20000 { s/(.)(.*)\1/\2/; H }; $ { x; p }' "$WORDS" | md5sum""",
    "grep": r"""head -3000 "$WORDS" | sed 's/ .*/.[a-f]/' > patterns
        head -300 "$WORDS" | grep -cE -f patterns""",
    "diff": r"""sed '0~70s/a/b/' "$WORDS" > new; diff "$WORDS" new | md5sum || true""",
    "vim": r"""vim -Nu NONE -i NONE -n -es -c '%s/\v(\w+) (\w+)/\2 \1/ | sort u | 1,9000d | undo' \
        -c 'wq out' "$WORDS" < /dev/null; md5sum out""",
    "jq": r"""jq -Rn '[inputs | split(" ")] | group_by(.[0][:2]) | map(length) | max' "$WORDS" """,
    "tclsh": r"""tclsh <<< 'foreach word [read [open $env(WORDS)]] { dict incr seen $word }
        puts [lindex [lsort [dict keys $seen]] 5000]'""",
    "xz": r"""xz -T2 -1 --block-size=512K < "$WORDS" | tee packed | xz -dT2 | md5sum - packed""",
    "zstd": r"""zstd -T2 -9 -B1M < "$WORDS" | tee packed | zstd -d | md5sum - packed""",
    "bzip2": r"""bzip2 < "$WORDS" | tee packed | bzip2 -d | md5sum - packed""",
    "openssl": r"""openssl genrsa -out key 2048
        openssl dgst -sha256 -sign key -out signature "$WORDS"
        openssl dgst -sha256 -prverify key -signature signature "$WORDS"
        for i in {1..300}; do cat key; done > keys; openssl storeutl -noout keys | tail -1""",
}
