# The candidates come from sandgate itself, which fails where a file name belongs.
function __sandgate_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~' $HOME -- $words[1])
    $program --help=complete $words[2..] "$typed" 2>/dev/null
end

complete --command sandgate --no-files --arguments '(__sandgate_complete)'
complete --command sandgate --force-files --condition 'not __sandgate_complete >/dev/null'
