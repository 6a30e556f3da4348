#include "http/options.h"

_Thread_local struct http_options http_options;
