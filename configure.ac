AC_INIT([sandgate], [0.1.0])
AC_CONFIG_AUX_DIR([.aux])
AC_CONFIG_SRCDIR([src/base/slice.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects serial-tests tar-ustar -Wall])
AM_SILENT_RULES([yes])

# Fortification needs the optimiser, so it goes when CFLAGS are given.
: "${CFLAGS=-O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3}"
: "${AR_FLAGS=cr}" "${ARFLAGS=cr}"
AC_PROG_CC
AM_PROG_AR
AC_SUBST([ARFLAGS])
AC_PROG_RANLIB
AM_CONDITIONAL([CROSS_COMPILING], [test "$cross_compiling" = yes])

# SG_TRY_FLAGS(FLAGS) adds the flags if the toolchain takes them without a warning.
AC_DEFUN([SG_TRY_FLAGS], [
    AC_MSG_CHECKING([whether $CC takes $1])
    sg_cflags=$CFLAGS
    CFLAGS="$CFLAGS -Werror $1"
    AC_LINK_IFELSE([AC_LANG_SOURCE([int main(void) { return 0; }])],
                   [AC_MSG_RESULT([yes]); TOOLCHAIN_CFLAGS="$TOOLCHAIN_CFLAGS $1"],
                   [AC_MSG_RESULT([no])])
    CFLAGS=$sg_cflags])
SG_TRY_FLAGS([-fstack-protector-strong])
SG_TRY_FLAGS([-fstack-clash-protection])
SG_TRY_FLAGS([-fcf-protection])
SG_TRY_FLAGS([-mbranch-protection=standard])
SG_TRY_FLAGS([-fPIE -fno-plt])
# gcc would clear and copy small structures with `rep`, which is slow to start.
SG_TRY_FLAGS([-mstringop-strategy=libcall])
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--enable-lto], [optimise across files when linking])])
AS_IF([test "$enable_lto" = yes], [SG_TRY_FLAGS([-flto=auto])])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make every warning an error])])
AS_IF([test "$enable_werror" = yes], [SG_TRY_FLAGS([-Werror])])
AC_SUBST([TOOLCHAIN_CFLAGS])

PKG_CHECK_MODULES([DEPS], [libevent_core >= 2.1.12 libevent_extra libnghttp2 >= 1.52
                           openssl >= 3.0 hiredis jansson inih])
AC_ARG_VAR([PYTHON], [the Python that runs the black-box tests (default: /usr/bin/python3)])
: "${PYTHON=/usr/bin/python3}"

# Distributions backport these defences without raising the version, so probe the symbols.
LIBS="$DEPS_LIBS $LIBS"
AC_CHECK_FUNCS([nghttp2_option_set_stream_reset_rate_limit nghttp2_option_set_max_continuations],
               [], [AC_MSG_ERROR([this nghttp2 lacks a flood limit: install its security updates])])
AC_CHECK_FUNCS([nghttp2_option_set_glitch_rate_limit])
CPPFLAGS="$DEPS_CFLAGS $CPPFLAGS"
AC_CHECK_DECLS([ini_max_line], [], [], [[#include <ini.h>]])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
