/* A target's main() without libFuzzer. It runs the files that it is given, or else its seeds. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "fuzz.h"

static void replay(const char *path)
{
    FILE *file = fopen(path, "re");
    struct stat status;

    printf("%s\n", path);
    fflush(stdout);
    INVARIANT(file != NULL && fstat(fileno(file), &status) == 0);

    /* Of the exact size, so that a sanitizer sees any read past the end. */
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(size);

    INVARIANT(data != NULL && fread(data, 1, size, file) == size);
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int count, char **arguments)
{
    const char *sources = getenv("srcdir");
    char pattern[4096];
    glob_t seeds;

    for (int i = 1; i < count; i++)
        replay(arguments[i]);
    if (count > 1)
        return EXIT_SUCCESS;
    snprintf(pattern, sizeof pattern, "%s/tests/fuzz/seeds/%s/*", sources != NULL ? sources : ".",
             program_invocation_short_name + strlen("fuzz_"));
    if (glob(pattern, 0, NULL, &seeds) != 0) {
        fprintf(stderr, "there are no seeds at %s: set srcdir to the top of the sources\n",
                pattern);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < seeds.gl_pathc; i++)
        replay(seeds.gl_pathv[i]);
    globfree(&seeds);
    return EXIT_SUCCESS;
}
