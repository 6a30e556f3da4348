/* Describes the settings table, for a terminal or as the reference page. */
#ifndef SANDGATE_APP_HELP_H
#define SANDGATE_APP_HELP_H

void help_print_settings(void);
/* The whole of docs/settings.md. */
void help_print_reference(void);

#endif
