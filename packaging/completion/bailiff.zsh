#compdef bailiff
# Completion for zsh. Commands and options come from `bailiff --help`, so they cannot go stale.

local program=${~words[1]} line state context state_descr
local -a match mbegin mend verbs specs
local -A opt_args

_bailiff_policies() {
	local -a names=(@POLICIES@ /etc/bailiff/policies/*.yaml(N:t:r))
	_alternative 'policies:policy:compadd -a names' 'files:file:_files'
}

_bailiff_sandboxes() {
	# Asking could start an agent.
	[[ -S /run/bailiff/control ]] || return
	compadd -- ${${${(f)"$($program ps 2>/dev/null)"}[2,-1]}%% *}
}

_bailiff_layers() {
	[[ -S /run/bailiff/control ]] || return
	compadd -- $($program ps --layers 2>/dev/null | awk 'seen { print $1 } /^LAYER +STATE/ { seen = 1 }')
}

local -A values=(
	--policy _bailiff_policies
	--sandbox _bailiff_sandboxes
	--out _files --subject _files --witness _files --cursors '_files -/' --cgroup '_files -/' --cwd '_files -/'
	--config _files --result _files --key _files --checkpoint _files --runtime _files --token-file _files
	--user _users
	--pid _pids
	--workspace '(direct keep discard)'
	--on-deny '(continue kill freeze)'
	--format '(text json ocsf)'
	--type '_sequence compadd - file exec net dns http process sandbox agent loss probe'
	--verdict '_sequence compadd - allowed denied would-deny'
	--sort '(denied allowed cpu memory age name)'
)

specs=('--help[show the options]' '--state-dir=[where the log and the key are]:directory:_files -/')
_arguments -A '-*' $specs '--version[show the version]' ':command:->command' '*:: :->rest' && return

if [[ $state == command ]]; then
	for line in ${(f)"$($program --help)"}; do
		[[ $line =~ '^  ([a-z-]+) +(.*)' ]] && verbs+=("$match[1]:$match[2]")
	done
	_describe command verbs
	return
fi

for line in ${(f)"$($program $words[1] --help 2>/dev/null)"}; do
	[[ $line =~ '^  ((-.), )?(--[a-z-]+)( [^ ]+)?  +(.*)' ]] || continue
	local short=$match[2] long=$match[3] value=$match[4] text=${match[5]//[][]/}
	value=${value:+:${${value# }//:/\\:}:${values[$long]:- }}
	specs+=("*$long${value:+=}[$text]$value")
	[[ $short ]] && specs+=("$short${value:++}[$text]$value")
done

case $words[1] in
run) specs+=('(-):command:_command_names -e' '*::argument:_normal') ;;
exec) specs+=(':sandbox:_bailiff_sandboxes' '(-):command:_command_names -e' '*::argument:_normal') ;;
why) specs+=(':action:(read list write exec connect resolve request)' ':target:_files') ;;
check) specs+=(':policy:_bailiff_policies') ;;
diff | discard) specs+=(':sandbox:_bailiff_layers') ;;
apply) specs+=(':sandbox:_bailiff_layers' '*:path:_files') ;;
attest) specs+=(':sandbox:') ;;
verify) specs+=(':path:_files') ;;
show | reload | detach | kill | accept | probe) specs+=(':sandbox:_bailiff_sandboxes') ;;
label) specs+=(':sandbox:_bailiff_sandboxes' '*:label:') ;;
esac
_arguments -S $specs
