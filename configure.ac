AC_INIT([sandgate], [0.1.0])
AC_CONFIG_AUX_DIR([.aux])
AC_CONFIG_SRCDIR([src/base/slice.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
: "${AR_FLAGS=cr}"
AM_PROG_AR
AC_PROG_RANLIB

PKG_CHECK_MODULES([DEPS], [libevent_core >= 2.1.12 libevent_extra libnghttp2 >= 1.52
                           openssl >= 3.0 hiredis jansson inih])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs cmocka])])

# Distributions backport these defences without raising the version, so probe the symbols.
LIBS="$DEPS_LIBS $LIBS"
AC_CHECK_FUNCS([nghttp2_option_set_stream_reset_rate_limit nghttp2_option_set_max_continuations],
               [], [AC_MSG_ERROR([this nghttp2 lacks a flood limit: install its security updates])])
AC_CHECK_FUNCS([nghttp2_option_set_glitch_rate_limit])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
