# What a cached build must do, job after job, for any project of projects.bash. The test file defines
# `choose_cache`, which sets the array CACHE to what cachepipe needs to know of the cache.
#
# shellcheck disable=SC2154 # bats sets $output.

# job [SCRIPT]: restores, builds and saves in the working directory. The command, which may be in a key, is always the same.
job() {
	choose_cache
	echo "${1:-$BUILD_SCRIPT}" >"$SCRATCH/script"
	run -0 cachepipe run --no-soft-fail "${CACHE[@]}" -- sh "$SCRATCH/script"
}

# program_is A B VARIANT PLUGINS [TOOLCHAIN]
program_is() {
	equal "$("$PROGRAM")" "a=$1 b=$2 variant=$3 toolchain=${5:-1} plugins=$4"
}

first_job() {
	use_directory
	start_project "$1"
	new_job
	job
	contains "$(compiled "$output")" 'a app b'
	program_is 1 1 one x,y,
}

stored() {
	local format='%p %i\n'

	# Under --auto a key is saved again for what the tool has rewritten, as all but make do on every run.
	[[ ${CACHE[0]} != --auto || $TOOL == make ]] || format='%p\n'
	find "$CACHEPIPE_STORE" -maxdepth 1 -type f -size +0 -name '*.tar.zst' -printf "$format" | sort
}

only_what_changed_is_built() {
	local before

	first_job "$1"
	before=$(stored)
	new_job
	job
	equal "$(compiled "$output")" ''
	equal "$(stored)" "$before"
	program_is 1 1 one x,y,

	change main set_value a 2
	new_job
	job
	equal "$(compiled "$output")" 'a app'
	program_is 2 1 one x,y,

	new_job
	job
	equal "$(compiled "$output")" ''
}

go_tests_are_not_run_again() {
	use_directory
	start_project go
	new_job
	sleep 2 # Go keeps no result that depends on a younger file.
	job 'go test -vet=off ./b'
	lacks "$output" '(cached)'
	new_job
	job 'go test -vet=off ./b'
	contains "$output" '(cached)'

	change main put b/testdata/input 'READ BY THE TEST'
	new_job
	job 'go test -vet=off ./b'
	lacks "$output" '(cached)'
}

each_branch_gets_its_own_program() {
	use_directory
	start_project "$1"
	change topic set_value b 2
	new_job topic
	mv "$WORKSPACE" "$SCRATCH/early"

	new_job
	job
	new_job
	rm -rf "$WORKSPACE"
	mv "$SCRATCH/early" "$WORKSPACE"
	cd "$WORKSPACE" || return
	job
	contains "$output" 'Restored '
	program_is 1 2 one x,y,

	change main set_value a 2
	new_job
	job
	contains "$output" 'Restored '
	program_is 2 1 one x,y,
}

# after COMMAND...: a job on main, which restores, after a commit of what the command does.
after() {
	change main "$@"
	new_job
	job
	contains "$output" 'Restored '
}

rename_plugin() {
	git mv "$(plugin_file "$1")" "$(plugin_file "$2")"
}

every_kind_of_change_is_noticed() {
	first_job "$1"
	after git rm -q "$(plugin_file y)"
	program_is 1 1 one x,

	# Only Cargo's plugins are known by their files' names.
	after rename_plugin x z
	program_is 1 1 one "$([[ $1 == cargo ]] && echo z, || echo x,)"
	after git revert --no-commit HEAD HEAD~
	program_is 1 1 one x,y,
	after link_variant two
	program_is 1 1 two x,y,
	after link_variant one
	program_is 1 1 one x,y,
}

kept_workspace() {
	job
	equal "$(compiled "$output")" ''
	change main set_value a 2
	cd "$WORKSPACE" || return
	git pull -q
	job
	program_is 2 1 one x,y,
	git switch -q -C main HEAD~
	job
	program_is 1 1 one x,y,
}

other_checkout_path() {
	WORKSPACE=$SCRATCH/work/moved new_job
	job
	program_is 2 1 one x,y,
}

fast_clock() {
	change main set_value a 3
	new_job
	job "$BUILD_SCRIPT && find ${OUTPUTS[*]} -exec touch -d '1 hour' {} +"
	change main set_value a 4
	new_job
	job
	contains "$output" 'in the future'
	program_is 4 1 one x,y,
}

# The restore dies as it sets the Nth time of a source, and the build goes ahead all the same.
killed_restore() {
	local count

	for count in 1 4; do
		new_job
		set_value b "killed$count"
		touch -d '1 hour ago' "$(git diff --name-only)"
		choose_cache
		run -137 strace -f -o /dev/null -e trace=utimensat -e "inject=utimensat:signal=KILL:when=$count" \
			-P "$PWD" -P "$PWD/src" -P "$PWD/a" -P "$PWD/b" -P "$PWD/b/src" -P "$PWD/app" \
			cachepipe run -j 1 "${CACHE[@]}" -- sh "$SCRATCH/script"
		sh -c "$BUILD_SCRIPT"
		program_is 4 "killed$count" one x,y,
	done
}

no_accident_gives_a_wrong_program() {
	need strace
	first_job "$1"
	kept_workspace
	other_checkout_path
	fast_clock
	killed_restore
	use_other_toolchain
	new_job
	job
	program_is 4 1 one x,y, 2
}
