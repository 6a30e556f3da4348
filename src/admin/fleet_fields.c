#include "admin/fleet_fields.h"

#include <inttypes.h>

#include "base/json_text.h"

#define WORD_RULE "1 to 253 printable ASCII characters, without spaces or commas"

bool fields_are_known(json_t *object, const char *names, struct error *error)
{
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);

        if (!words_include(slice_of(names), slice_of(name)))
            return error_set(error, "there is no field \"%.60s\"; the fields are %s", name, names);
    }
    return true;
}

bool field_read_number(const json_t *object, const char *name, uint64_t least, uint64_t most,
                       uint64_t *number, struct error *error)
{
    const json_t *value = field_get(object, name);

    *number = (uint64_t)json_integer_value(value);
    if (json_is_integer(value) && json_integer_value(value) >= 0 && *number >= least &&
        *number <= most)
        return true;
    return error_set(error, "%s must be a whole number from %" PRIu64 " to %" PRIu64, name, least,
                     most);
}

bool field_read_amount(const json_t *object, uint64_t least, struct amount *amount,
                       struct error *error)
{
    return field_read_number(object, "cpus", least, AMOUNT_CPUS_MAX, &amount->cpus, error) &&
           field_read_number(object, "memory_mib", least, AMOUNT_MEMORY_MIB_MAX,
                             &amount->memory_mib, error);
}

bool field_read_word(const json_t *object, const char *name, struct slice *word,
                     struct error *error)
{
    const json_t *value = field_get(object, name);

    if (value == NULL)
        return true;
    *word = slice_of_json(value);
    return is_word(*word) || error_set(error, "%s must be a string of " WORD_RULE, name);
}

bool field_read_words(const json_t *object, const char *name, char *text, size_t size,
                      struct error *error)
{
    const json_t *array = field_get(object, name);
    size_t used = 0;

    if (array != NULL && !json_is_array(array))
        return error_set(error, "%s must be an array of strings", name);
    for (size_t i = 0; i < json_array_size(array); i++) {
        struct slice word = slice_of_json(json_array_get(array, i));

        if (!is_word(word))
            return error_set(error, "each of %s must be a string of " WORD_RULE, name);
        if (i > 0)
            text[used++] = ',';
        if (!text_copy(text + used, size - used, word))
            return error_set(error, "%s must fit in %zu bytes, counting one between each two", name,
                             size - 1);
        used += word.size;
    }
    return true;
}

bool field_read_either(const json_t *object, const char *name, const char *first,
                       const char *second, bool *is_second, struct error *error)
{
    const json_t *value = field_get(object, name);

    if (value == NULL)
        return true;
    *is_second = slice_equals(slice_of_json(value), slice_of(second));
    return *is_second || slice_equals(slice_of_json(value), slice_of(first)) ||
           error_set(error, "%s must be \"%s\" or \"%s\"", name, first, second);
}
