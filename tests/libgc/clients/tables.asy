// Asymptote: a long-lived array beside short-lived trees, paths and strings, and files, which have
// finalizers.
struct Node {
  Node left, right;
  string name;
  path curve;
}

Node tree(int depth, int n) {
  if (depth == 0) return null;
  Node node;
  node.left = tree(depth - 1, 2n);
  node.right = tree(depth - 1, 2n + 1);
  node.name = "node-" + string(n);
  node.curve = (0, 0)..(n % 7, 1)..(2, depth);
  return node;
}

int weight(Node node) {
  if (node == null) return 0;
  return length(node.name) + round(point(node.curve, 1).x) + weight(node.left) + weight(node.right);
}

Node[] table = sequence(new Node(int n) { return tree(5, n); }, 300);
int total = 0;
for (int n = 0; n < 1500; ++n) {
  table[n % 300] = tree(5, n);
  total += weight(table[7n % 300]);
  if (n % 50 == 0) total += length((string) input("tables.asy").line());
}
write(total);
