/* What the runtime takes from an operating system, and does without on bare metal. */
#ifndef ES_RUNTIME_PLATFORM_H
#define ES_RUNTIME_PLATFORM_H

#include <stdlib.h>

#ifdef ES_BARE_METAL
#define es_allocate(bytes) ((void)(bytes), NULL)
#define es_release(memory) ((void)(memory))
#define es_environment(name) NULL
#else
#define es_allocate malloc
#define es_release free
#define es_environment getenv
#endif

#endif
