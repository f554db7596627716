# The jobs of builds.bats again, with nothing but `run --auto --reuse-outputs`: the presets must find each project's caches.
# Not under sanitizers: the time goes to compilers, and auto.bats covers the same code.
load ../lib/harness
load ../lib/repository
load ../lib/projects
load ../lib/builds

choose_cache() {
	# shellcheck disable=SC2034 # builds.bash reads it.
	CACHE=(--auto --reuse-outputs)
}

@test "make: only what changed is built" {
	only_what_changed_is_built make
}

@test "make: each branch gets its own program" {
	each_branch_gets_its_own_program make
}

@test "make: every kind of change is noticed" {
	every_kind_of_change_is_noticed make
}

@test "make: no accident gives a wrong program" {
	no_accident_gives_a_wrong_program make
}

@test "cmake: only what changed is built" {
	only_what_changed_is_built cmake
}

@test "cmake: each branch gets its own program" {
	each_branch_gets_its_own_program cmake
}

@test "cmake: every kind of change is noticed" {
	every_kind_of_change_is_noticed cmake
}

@test "cmake: no accident gives a wrong program" {
	no_accident_gives_a_wrong_program cmake
}

@test "cargo: only what changed is built" {
	only_what_changed_is_built cargo
}

@test "cargo: each branch gets its own program" {
	each_branch_gets_its_own_program cargo
}

@test "cargo: every kind of change is noticed" {
	every_kind_of_change_is_noticed cargo
}

@test "cargo: no accident gives a wrong program" {
	no_accident_gives_a_wrong_program cargo
}

@test "go: only what changed is built" {
	only_what_changed_is_built go
}

@test "go: each branch gets its own program" {
	each_branch_gets_its_own_program go
}

@test "go: every kind of change is noticed" {
	every_kind_of_change_is_noticed go
}

@test "go: no accident gives a wrong program" {
	no_accident_gives_a_wrong_program go
}

@test "go: tests are not run again" {
	go_tests_are_not_run_again
}
