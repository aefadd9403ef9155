# Completion for fish. `trit --complete` works it out from the program's table of options.

function __trit_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct | string unescape)
    set -l lines ($words[1] --complete $words[2..] "$current" 2>/dev/null)
    string join \n -- $lines[2..]

    set -l option (string match -r -- '^-[^=]*=' "$current")
    set -l path (string replace -r -- '^-[^=]*=' '' "$current")
    switch "$lines[1]"
        case files
            string join \n -- "$option"(__fish_complete_path "$path" '')
        case folders
            string join \n -- "$option"(__fish_complete_directories "$path" '')
    end
end

complete -c trit -f -a '(__trit_complete)'
