PACKAGES += zlib1g-dev
TOOLS_LIBS += -lz
TEST_PACKAGES += jq golang-go time
