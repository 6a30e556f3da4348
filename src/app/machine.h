/* What this machine lets the process use. */
#ifndef SANDGATE_APP_MACHINE_H
#define SANDGATE_APP_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

/* By CPU affinity and cgroup quota; at least 1. */
size_t machine_usable_cpus(void);
/* The tightest quota on the groups that the membership file names, or on those above them, in
 * whole CPUs, rounded up. SIZE_MAX when there is none. Both versions of cgroups count. */
size_t machine_cpu_quota(const char *membership_file, const char *cgroup_mount);

/* Raises the limit on open descriptors as far as is allowed, and returns it. */
size_t machine_raise_descriptor_limit(void);
bool machine_has_ipv6(void);
/* On standard output. */
bool machine_shows_colour(void);

#endif
