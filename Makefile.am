AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(DEPS_CFLAGS)
LANGUAGE_FLAGS = -std=c11 -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
AM_CFLAGS = -pthread $(LANGUAGE_FLAGS) $(TOOLCHAIN_CFLAGS)
AM_LDFLAGS = -pie -Wl,-z,relro,-z,now

noinst_LIBRARIES = libsandgate.a
libsandgate_a_SOURCES =
EXTRA_DIST =
CLEANFILES =
dist_doc_DATA = README.md CHANGELOG.md

bin_PROGRAMS = sandgate
sandgate_SOURCES = src/app/main.c
sandgate_LDADD = libsandgate.a

# A unit test is one C file, named in a tests/unit/*.am.
check_PROGRAMS =
LDADD = libsandgate.a -lcmocka
TESTS = $(check_PROGRAMS)

include src/base/sources.am
include src/net/sources.am
include src/http/sources.am
include src/store/sources.am
include src/routes/sources.am
include src/fleet/sources.am
include src/proxy/sources.am
include src/admin/sources.am
include src/profiles/sources.am
include src/app/sources.am
include src/pages.am

include tests/unit/base.am
include tests/unit/store.am
include tests/unit/fleet.am
include tests/unit/wire.am
include tests/fuzz/fuzz.am
include tests/unit/app.am
include tests/blackbox/soak.am

include conf/install.am

PYTEST = $(PYTHON) -B -m pytest -p no:cacheprovider -q
# Pass more options to pytest with `make check PYTEST_FLAGS='-k reload'`.
check-local: check-TESTS
	SANDGATE=$(abs_builddir)/sandgate $(PYTEST) -n 4 $(srcdir)/tests/blackbox $(PYTEST_FLAGS)

# The tarball holds whatever git tracks, so that no file can be forgotten. It keeps that list, with
# which it can be packed again.
dist-hook:
	if test -e $(srcdir)/.git; then git -C $(srcdir) ls-files; else cat $(srcdir)/.manifest; fi \
		>$(distdir)/.manifest
	chmod -R u+w $(distdir)
	tar -C $(srcdir) -cf $(distdir)/.tracked -T "$$PWD/$(distdir)/.manifest"
	tar -C $(distdir) -xf $(distdir)/.tracked && rm $(distdir)/.tracked

.PHONY: docs tidy
docs: sandgate$(EXEEXT)
	./sandgate --help=markdown >$(srcdir)/docs/settings.md

tidy: config.h
	printf '$(srcdir)/%s\n' $(libsandgate_a_SOURCES) $(sandgate_SOURCES) | grep '\.c$$' | \
		xargs -P "$$(nproc)" -I {} clang-tidy --quiet {} -- \
		-I. $(AM_CPPFLAGS) $(LANGUAGE_FLAGS) -Werror
