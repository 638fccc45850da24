# Installing, and the Debian package. install.sh has the list of files.

PREFIX ?= /usr/local
PACKAGES += lowdown dpkg-dev
TEST_PACKAGES += bash-completion man-db pkg-config systemd

.PHONY: install uninstall deb

# The paths go through the environment, which needs no quoting.
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export DESTDIR := $(DESTDIR)

install: all
install uninstall:
	@ui/package/install.sh $@ $(BUILD) $(VERSION) $(SONAME)

deb: all
	@ui/package/deb.sh $(BUILD) $(VERSION) $(SONAME)
