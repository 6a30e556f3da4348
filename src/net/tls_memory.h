/* OpenSSL's memory. A handshake makes about a thousand small allocations, more at a time than the C
 * library keeps at hand, so a thread with a loop recycles them itself. */
#ifndef SANDGATE_NET_TLS_MEMORY_H
#define SANDGATE_NET_TLS_MEMORY_H

/* Has an effect only before the process's first use of OpenSSL, and none under AddressSanitizer. */
void tls_memory_install(void);

/* For the loop: this thread keeps spares in between. */
void tls_memory_open(void);
void tls_memory_close(void);

#endif
