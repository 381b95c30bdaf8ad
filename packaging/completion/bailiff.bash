# Completion for bash. Commands and options come from `bailiff --help`, so they cannot go stale.
# shellcheck shell=bash

_bailiff_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

_bailiff_paths() {
	compopt -o filenames 2>/dev/null
	_bailiff_offer "$1"
}

# compgen expands its words, so only plain names may reach it.
_bailiff_names() {
	_bailiff_offer -W "$(grep -xE '[[:alnum:]_.@:-]+')"
}

_bailiff_policies() {
	_bailiff_offer -W "@POLICIES@"
	_bailiff_names < <(compgen -G '/etc/bailiff/policies/*.yaml' | sed 's|.*/||; s|\.yaml$||')
	_bailiff_paths -f
}

_bailiff_sandboxes() {
	# Asking could start an agent.
	[[ -S /run/bailiff/control ]] || return
	_bailiff_names < <("$program" ps 2>/dev/null | awk 'NR > 1 { print $1 }')
}

_bailiff_layers() {
	[[ -S /run/bailiff/control ]] || return
	_bailiff_names < <("$program" ps --layers 2>/dev/null | awk 'seen { print $1 } /^LAYER +STATE/ { seen = 1 }')
}

_bailiff_value() {
	case $1 in
	-p | --policy) _bailiff_policies ;;
	--sandbox) _bailiff_sandboxes ;;
	--state-dir | --cursors | --cgroup | --cwd) _bailiff_paths -d ;;
	--config | --out | --subject | --witness | --result | --key | --checkpoint | --runtime | --token-file) _bailiff_paths -f ;;
	--user) _bailiff_offer -u ;;
	--unit) _bailiff_names < <(systemctl list-units --plain --no-legend 2>/dev/null | cut -d' ' -f1) ;;
	--workspace) _bailiff_offer -W "direct keep discard" ;;
	--on-deny) _bailiff_offer -W "continue kill freeze" ;;
	--format) _bailiff_offer -W "text json ocsf" ;;
	--type) _bailiff_offer -W "file exec net dns http process sandbox agent loss probe" ;;
	--verdict) _bailiff_offer -W "allowed denied would-deny" ;;
	--sort) _bailiff_offer -W "denied allowed cpu memory age name" ;;
	esac
}

_bailiff_operand() {
	case $1:$2 in
	run:0 | exec:1) _bailiff_offer -c ;;
	exec:0) _bailiff_sandboxes ;;
	run:* | exec:* | why:1) _bailiff_paths -f ;;
	why:0) _bailiff_offer -W "read list write exec connect resolve request" ;;
	check:0) _bailiff_policies ;;
	diff:0 | apply:0 | discard:0) _bailiff_layers ;;
	apply:*) _bailiff_paths -f ;;
	verify:0) _bailiff_paths -f ;;
	show:0 | reload:0 | label:0 | detach:0 | kill:0 | accept:0 | probe:0) _bailiff_sandboxes ;;
	esac
}

_bailiff() {
	local program=${1/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]} word
	local command='' help='' option='' ended='' operands=0 joined=''
	COMPREPLY=()

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		# bash splits words at these.
		if [[ $word == [=:] ]]; then
			joined=1
		elif [[ $option$joined ]]; then
			option='' joined=''
		elif [[ ! $ended && $word == -- ]]; then
			ended=1
		elif [[ ! $ended && $word == -* ]]; then
			[[ $word == -p || $word == --state-dir || $help =~ \ $word\ [A-Z] ]] && option=$word
		elif [[ ! $command ]]; then
			command=$word help=$("$program" "$word" --help 2>/dev/null | grep '^  -')
		else
			operands=$((operands + 1))
			[[ $command == run || $command:$operands == exec:2 ]] && ended=1
		fi
	done

	[[ $current == = ]] && current=''
	if [[ $option ]]; then
		_bailiff_value "$option"
	elif [[ $joined ]]; then
		return
	elif [[ ! $command && $current == -* ]]; then
		_bailiff_offer -W "--help --version --state-dir"
	elif [[ ! $command ]]; then
		_bailiff_names < <("$program" --help | awk '/^  [a-z]/ { print $1 }')
	elif [[ ! $ended && $current == -* ]]; then
		_bailiff_offer -W "--help --state-dir $(sed -E 's/^  (-., )?([^ ]*).*/\2/' <<<"$help")"
	else
		_bailiff_operand "$command" "$operands"
	fi
}

complete -F _bailiff bailiff
