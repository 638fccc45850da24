include $(sort $(wildcard tests/unit/*/build.mk))
