#!/usr/bin/python3
"""Real programs that allocate much and free it, alone and with isogc preloaded. Figures are medians
of alternating runs, and the outputs must agree. Alone, Redis uses jemalloc and the others glibc."""
import argparse
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import Table, alternate, measure, median, parse_options, print_means

# Shell scripts. $RUN goes before the program to measure, and `words` has 200,000 lines.
PROGRAMS = {
    "lua": r"""$RUN lua5.4 -e '
        local index, total = {}, 0
        for pass = 1, 2 do
            for line in io.lines("words") do
                local key, value = line:match("^%x%x(%x+) (%x+)")
                index[key] = { key:upper(), { value:rep(pass * 4) }, function() return #value end }
            end
        end
        for _, entry in pairs(index) do total = total + entry[3]() + #entry[2][1] end
        print(total)'""",
    "perl": r"""$RUN perl -e '
        open my $file, "<", "words"; my @lines = (<$file>)[0 .. 80000];
        for my $pass (2 .. 4) {
            my %index;
            push @{$index{substr $_, 0, $pass}}, { line => $_ x $pass, parts => [split] } for @lines;
            print length(join ",", map { $_->{parts}[1] } map { @$_ } values %index), "\n" }'""",
    "python": r"""$RUN /usr/bin/python3 -c 'if True:
        import json
        words, kept = open("words").read().split(), {}
        for i in range(24000):
            record = {word: word * (90 + i % 50) for word in words[i * 8:i * 8 + 8]}
            kept[i % 6000] = json.loads(json.dumps([record, list(range(i % 200))]))
        print(sum(len(repr(value)) for value in kept.values()))'""",
    "gawk": r"""$RUN gawk '{ seen[$1][ARGIND] = $2 $1; text[substr($1, 1, 3)] = text[substr($1, 1, 3)] $2 }
        END { for (key in text) total += split(text[key], parts, "a"); print length(seen), total }
        ' words words words""",
    "jq": r"""head -120000 words |
        $RUN jq -Rn '[inputs | split(" ") | {key: .[0], value: .[1]}] | group_by(.key[:2])
                     | map(from_entries | length) | max'""",
    "sqlite3": r"""$RUN sqlite3 :memory: 'create table t(key, value)' '.separator " "' '.import words t' '
        create index by_key on t(key);
        create table u as select key, json_object(key, value, value, upper(key)) as body from t;
        select count(*), sum(length(joined)) from (
            select group_concat(json_set(body, "$.n", value)) as joined from u join t using (key)
            group by substr(key, 1, 4) order by joined)'""",
    "g++": r"""$RUN g++ -O1 -S -o - -x c++ - <<< '#include <map>
        #include <sstream>
        #include <unordered_map>
        #include <vector>
        #include <algorithm>
        std::string sorted(std::unordered_map<std::string, std::map<int, std::vector<long>>> all) {
            std::ostringstream out;
            for (auto &[name, rows] : all)
                std::stable_sort(rows[0].begin(), rows[0].end()), out << name << rows[0][0];
            return out.str();
        }' | md5sum""",
    "redis": r"""$RUN redis-server --port 0 --unixsocket socket --save '' > /dev/null &
        trap "kill $! 2> /dev/null" ERR
        until redis-cli -s socket ping &> /dev/null; do kill -0 $!; sleep 0.005; done
        redis-cli -s socket --pipe < commands
        redis-cli -s socket dbsize
        redis-cli -s socket shutdown
        wait $!""",
}


def write_inputs(folder):
    chance = random.Random(1)
    pairs = [(f"{chance.getrandbits(24):06x}", f"{chance.getrandbits(20):x}") for _ in range(200_000)]
    (folder / "words").write_text("".join(f"{key} {value}\n" for key, value in pairs))
    (folder / "commands").write_text("".join(
        f"SET s{key[:5]} {value * 20}\nHSET h{key[:3]} {key} {value * 20}\n"
        f"ZADD z{key[:2]} {len(value)} {key}\nDEL s{value}\n" for key, value in pairs[:100_000]))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--preload", help="another allocator to try instead, like libjemalloc.so.2")
    options = parse_options(__doc__, PROGRAMS, parser=parser)
    preloads = ["", options.preload or options.build / "lib/libisogc.so"]
    table = Table("Program", "Seconds: alone", "preloaded", "Speed", "CPU s: alone", "preloaded",
                  "RSS MiB: alone", "preloaded", "Memory")
    speeds, memories = [], []
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for name in options.names:
            runs = alternate([partial(measure, ["bash", "-eo", "pipefail", "-c", PROGRAMS[name]],
                                      {"RUN": f"env LD_PRELOAD={preload}"}, cwd=folder)
                              for preload in preloads], options.runs)
            if len({run.output for side in runs for run in side}) != 1:
                sys.exit(f"{name}: the outputs differ")
            alone, ours = map(median, runs)
            speeds.append(alone.seconds / ours.seconds)
            memories.append(ours.peak_mib / alone.peak_mib)
            table.row(name, f"{alone.seconds:.2f}", f"{ours.seconds:.2f}", f"{speeds[-1]:.2f}x",
                      f"{alone.cpu_seconds:.2f}", f"{ours.cpu_seconds:.2f}",
                      f"{alone.peak_mib:.0f}", f"{ours.peak_mib:.0f}", f"{memories[-1]:.2f}x")
    print_means(speed=speeds, memory=memories)


if __name__ == "__main__":
    main()
