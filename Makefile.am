AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(DEPS_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fstack-protector-strong -Wall -Wextra -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wformat=2

noinst_LIBRARIES = libsandgate.a
libsandgate_a_SOURCES =
LDADD = libsandgate.a
check_PROGRAMS =
EXTRA_DIST = LICENSE

include src/base/sources.am
include src/net/sources.am
include src/http/sources.am
include src/routes/sources.am
include src/proxy/sources.am
