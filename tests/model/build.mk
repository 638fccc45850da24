# The stop protocol's model. `make test-model` checks it alone.

MODEL := $(BUILD)/tests/model
UNIT_TESTS += $(MODEL)/check
TEST_PACKAGES += spin

# Partial-order reduction is not sound for the `provided` clauses that model signals.
$(MODEL)/check: tests/model/check.sh tests/model/stop.pml
	mkdir -p $(@D) && cp tests/model/stop.pml $(@D)
	cd $(@D) && spin -a stop.pml > /dev/null && $(CC) -O1 -w -DSAFETY -DNOREDUCE -o pan pan.c
	install $< $@

.PHONY: test-model
test-model: $(MODEL)/check
	$<
