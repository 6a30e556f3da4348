#compdef sandgate
# The candidates come from sandgate itself, which fails where a file name belongs.
local lines
local -a candidates
if lines=$(${~words[1]} --help=complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null); then
    candidates=(${(f)${lines//$'\t'/:}})
    _describe sandgate candidates
else
    compset -P '--*='
    _files
fi
