# Crystal: a long-lived table beside short-lived trees on fibers, with weak references and finalizers.
require "weak_ref"

class Node
  def initialize(depth : Int32)
    @left = depth > 1 ? Node.new(depth - 1) : nil
    @right = depth > 1 ? Node.new(depth - 1) : nil
  end

  def count : Int32
    1 + (@left.try(&.count) || 0) + (@right.try(&.count) || 0)
  end

  @left : Node?
  @right : Node?
end

class Entry
  class_property finalized = 0
  class_property spoiled = false
  getter n : Int32
  getter name : String

  def initialize(@n)
    @name = "entry-#{n}"
  end

  def finalize
    Entry.spoiled = true unless name.lchop("entry-").to_i? == n
    Entry.finalized += 1
  end
end

ENTRIES = 20_000
table = Array.new(ENTRIES) { |n| Entry.new(n) }
weak = table.map { |entry| WeakRef.new(entry) }
results = Channel(Int64).new

# Each tree is held only by a fiber's stack while the others run.
20.times do |seed|
  spawn do
    sum = 0_i64
    100.times do |round|
      tree = Node.new(10)
      50.times do |i|
        n = (seed * 100 + round) * 50 + i
        table[n % ENTRIES] = Entry.new(n % ENTRIES) if n.odd?
        raise "a live entry was cleared" if n.even? && !weak[n % ENTRIES].value.same?(table[n % ENTRIES])
        raise "a dead entry was returned" if (old = weak[(n * 7) % ENTRIES].value) && old.name != "entry-#{old.n}"
      end
      Fiber.yield
      sum += tree.count
    end
    results.send(sum)
  end
end

puts "fibers #{Array.new(20) { results.receive }.sum}"
3.times { GC.collect }
puts "table #{table.sum(0_i64) { |entry| entry.n + entry.name.size }}"
puts "most cleared #{weak.count(&.value.nil?) > ENTRIES * 0.45}"
puts "most finalized #{Entry.finalized > 45_000}, spoiled #{Entry.spoiled}"
