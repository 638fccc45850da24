TOOLS_LIBS += -lm
TEST_PACKAGES += chromium chromium-sandbox
