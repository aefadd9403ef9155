#compdef trit
# Completion for zsh. `trit --complete` works it out from the program's table of options.

local -a lines candidates
local line ret=1
lines=("${(@f)$(${(Q)~words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
for line in "${(@)lines[2,-1]}"; do
    candidates+=("${${line//:/\\:}/$'\t'/:}")
done
(($#candidates)) && _describe trit candidates && ret=0

[[ $PREFIX == -*=* ]] && compset -P 1 '*='
case $lines[1] in
files) _files && ret=0 ;;
folders) _files -/ && ret=0 ;;
esac
return ret
