# Nix: a long-lived list of attribute sets beside short-lived trees, sets and strings. Filtering a
# source tree runs the evaluator on a coroutine's stack.
{ entries, rounds }:
with builtins;
let
  sum = foldl' add 0;
  entry = n: { inherit n; name = "entry-${toString n}"; list = genList (i: n + i) 4; };
  table = genList entry entries;
  weight = e: e.n + stringLength e.name + sum e.list;
  tree = depth: if depth == 0 then null else { left = tree (depth - 1); right = tree (depth - 1); };
  nodes = t: if t == null then 0 else 1 + nodes t.left + nodes t.right;
  names = seed: listToAttrs (genList (i: { name = "name-${toString i}"; value = seed + i; }) 200);
  churn = round:
    nodes (tree 12) + sum (attrValues (mapAttrs (name: value: value + stringLength name) (names round)))
    + weight (elemAt table (round * 7 - round * 7 / entries * entries));
  filtered = path {
    path = ./.;
    name = "clients";
    filter = name: type: sum (genList churn 3) > 0 && baseNameOf name == "tables.nix";
  };
in
deepSeq table [
  (foldl' (total: round: total + churn round) 0 (genList (i: i) rounds))
  (stringLength filtered)
  (foldl' (total: e: total + weight e) 0 table)
]
