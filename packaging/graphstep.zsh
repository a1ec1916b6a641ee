#compdef graphstep
# The executable knows its own commands, and asks the target for names.
local -a found
found=(${(f)"$(${~words[1]} complete -- "${words[2,CURRENT-1]} $PREFIX" 2>/dev/null)"})
compadd -a found || _files
