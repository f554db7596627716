# shellcheck disable=SC2088,SC2154 # Tildes are for cachepipe to expand, and bats sets $stderr.
load ../lib/harness
load ../lib/repository

# The manual's definition of {hash:...}.
sha256sum_of() {
	printf '%s\0' "$@" | LC_ALL=C sort -zu | xargs -0 sha256sum -z | sha256sum | cut -c1-32
}

@test "key prints the expansion and nothing else" {
	BRANCH='fix/a b' run -0 cachepipe key '{os}-{arch}-{env:BRANCH}-{{x}}'
	equal "$output" "linux-$(uname -m)-fix/a b-{x}"
}

@test "the hash is what sha256sum gives, for any names" {
	local names=(go.sum a/go.sum a-b/go.sum 'sp ace/go.sum' $'new\nline/go.sum' $'\xff/go.sum') name

	for name in "${names[@]}"; do
		mkdir -p "$(dirname "$name")"
		random_file "$name" 100K
	done
	run -0 cachepipe key '{hash:**/go.sum}'
	equal "$output" "$(sha256sum_of "${names[@]}")"
}

@test "globs in a key start from the directory of -C" {
	mkdir app
	echo 1 >app/lock
	echo 2 >lock
	run -0 cachepipe key -C app '{hash:lock}'
	equal "$output" "$(cd app && sha256sum_of lock)"
}

@test "restoring a cache does not change its key" {
	local key='deps-{hash:**/package.json}' before

	use_directory
	echo /vendor >.gitignore
	echo '{}' >package.json
	before=$(cachepipe key "$key")
	mkdir -p node_modules/a vendor/b
	touch node_modules/a/package.json vendor/b/package.json
	cachepipe save "$key" node_modules vendor
	rm -r node_modules vendor
	cachepipe restore --fail-on-miss "$key"
	test -e vendor/b/package.json
	equal "$(cachepipe key "$key")" "$before"
}

@test "a glob that matches nothing is an error, and nothing is saved" {
	use_directory
	touch file
	run -2 cachepipe save 'k-{hash:*.lock}' file
	contains "$output" '{hash:*.lock} matches no file'
	test ! -e "$CACHEPIPE_STORE"
}

@test "a file or directory that cannot be read fails the key, and is named" {
	mkdir closed
	touch lock
	chmod 0 lock closed
	run -1 as_user cachepipe key '{hash:lock}'
	contains "$output" '/lock for the key: Permission denied'
	run -1 as_user cachepipe key '{hash:**/x}'
	contains "$output" '/closed for the key: Permission denied'
}

@test "a template never turns into a URL" {
	use_directory
	touch file
	WHERE=file://$PWD/out.tar.zst cachepipe save '{env:WHERE}' file
	test ! -e out.tar.zst
	run -0 cachepipe ls
	contains "$output" "file://$PWD/out.tar.zst"
}

@test "an absolute name hashes as it is spelled from the workspace or home, through a symlink too" {
	mkdir real
	ln -s real link
	echo locked | tee real/lock ~/tool
	cd link
	export PWD
	equal "$(output_of cachepipe key "{hash:$PWD/lock,$HOME/tool}")" "$(output_of cachepipe key '{hash:lock,~/tool}')"
	touch other
	equal "$(output_of cachepipe key "{hash:$PWD/*,!$PWD/other}")" "$(output_of cachepipe key '{hash:lock}')"
	equal "$(HOME=/ cachepipe key -C / '{hash:/etc/passwd}')" "$(cachepipe key '{hash:/etc/passwd}')"
}

@test "a signed URL that ends up as a key keeps its signature out of the log and the report" {
	use_directory
	export URL='https://127.0.0.1/b/k?X-Amz-Credential=hush&X-Amz-Signature=hush'
	run -0 cachepipe restore --json '{env:URL}'
	contains "$output" 'Cache miss for https://127.0.0.1/b/k?'
	lacks "$output" hush
	mkdir tree
	cachepipe save '{env:URL}' tree
	run -0 cachepipe restore --json '{env:URL}'
	contains "$output" '"matched_key": "https://127.0.0.1/b/k?X-Amz-Credential=****&'
	lacks "$output" hush
	run -2 cachepipe restore http://127.0.0.1/store/
	contains "$output" 'names no object'
}

# The names that `key -v` lists for a template, on one line.
hashed() {
	cachepipe key -v "$@" 2>&1 >/dev/null | sed -n 's/^Hashed [0-9a-f]\{64\}  //p' | paste -sd ' '
}

@test "a file that git tracks in an ignored directory counts, and its untracked neighbours do not" {
	start_repository
	put .gitignore vendor/ 'node_modules'
	put yarn.lock top
	put vendor/kept/deep/yarn.lock tracked
	put vendor/kept/other tracked
	put vendor-b/yarn.lock plain
	git add -f vendor/kept
	put vendor/restored/yarn.lock untracked
	put node_modules/x/yarn.lock untracked
	equal "$(hashed '{hash:**/yarn.lock}')" 'vendor-b/yarn.lock vendor/kept/deep/yarn.lock yarn.lock'
	equal "$(cachepipe key '{hash:**/yarn.lock}')" "$(sha256sum_of yarn.lock vendor-b/yarn.lock vendor/kept/deep/yarn.lock)"
	equal "$(hashed '{hash:**/kept/*/*.lock}')" vendor/kept/deep/yarn.lock
	PATH=$SUITE/bin run -0 cachepipe key '{hash:**/yarn.lock}'
	contains "$output" 'since git cannot tell'
}

@test "a file behind a symlink counts once, and cycles end" {
	put ../elsewhere/a/yarn.lock far
	put ../yarn.lock 'above the checkout'
	put real/yarn.lock near
	put node_modules/m/yarn.lock restored
	mkdir packages
	ln -s ../../elsewhere packages/linked
	ln -s ../../elsewhere packages/twice
	ln -s ../real packages/near
	ln -s ../node_modules/m packages/module
	ln -s .. ../elsewhere/a/loop
	ln -s ../work ../elsewhere/back
	ln -s .. up
	ln -s / root
	equal "$(hashed '{hash:**/yarn.lock}')" 'packages/linked/a/yarn.lock real/yarn.lock'
	equal "$(hashed '{hash:packages/n*/yarn.lock}')" packages/near/yarn.lock
	echo /packages/linked >.gitignore
	equal "$(hashed '{hash:**/yarn.lock}')" 'packages/twice/a/yarn.lock real/yarn.lock'
}

@test "a glob that matches nothing is named, unless it is optional" {
	echo 1 >a.lock
	run -0 --separate-stderr cachepipe key '{hash:a.lock,b.lokc}'
	equal "$output" "$(sha256sum_of a.lock)"
	contains "$stderr" "'b.lokc'"
	lacks "$stderr" a.lock
	run -0 cachepipe key '{hash?:a.lock,b.lock}-{hash?:b.lock}'
	equal "$output" "$(sha256sum_of a.lock)-none"
}

@test "{paths} follows the list and not its spelling, and {workspace} the directory" {
	local paths

	use_directory
	mkdir a b ~/c
	touch a/file
	paths=$(cachepipe key '{paths}' a '~/c')
	equal "$(cachepipe key '{paths}' "$HOME/c/" ./a a)" "$paths"
	equal "$(HOME=/elsewhere cachepipe key -C b '{paths}' a '~/c')" "$paths"
	lacks "$(output_of cachepipe key '{paths}' a b)" "$paths"
	cachepipe save 'k-{paths}' a ~/c
	test -e "$CACHEPIPE_STORE/k-$paths.tar.zst"
	run -2 cachepipe key '{paths}'
	contains "$output" 'no PATH was given'

	ln -s a link
	equal "$(cachepipe key -C link '{workspace}')" "$(printf %s "$(realpath a)" | sha256sum | cut -c1-12)"
}

# shellcheck disable=SC2016 # The variables are for cachepipe to see.
@test "a path list may start with \$HOME, and another variable that names nothing is explained" {
	use_directory
	put ~/.gradle/kept 1
	put ~/.gradle/log 1
	put ~/.m2/kept 1
	put '$literal/kept' 1
	put list '$HOME/.gradle' '${HOME}/.m2' '!$HOME/.gradle/log' '$CARGO_HOME/registry' '$literal'
	run -0 cachepipe save key --paths-from list
	contains "$output" '$CARGO_HOME is taken as it stands'
	lacks "$output" '$literal'
	HOME=$PWD/new cachepipe restore key '~/.gradle' '~/.m2'
	equal "$(cd new && find . -type f -not -path './.local/*' | sort | paste -sd ' ')" './.gradle/kept ./.m2/kept'
}

@test "an unknown scheme is taken as a key, with a warning that shows no password" {
	use_directory
	run -0 --separate-stderr cachepipe key ftp://user:hush@127.0.0.1/x
	equal "$output" ftp://user:hush@127.0.0.1/x
	contains "$stderr" 'ftp://'
	contains "$stderr" 'taken as a key'
	lacks "$stderr" hush
}

# token NAME: what {branch} makes of it.
token() {
	printf '%s_%s' "$(printf %s "$1" | tr -c 'A-Za-z0-9' - | cut -c1-32)" "$(printf %s "$1" | sha256sum | cut -c1-12)"
}

# revision_is BRANCH BASE VARIABLE...
revision_is() {
	equal "$(env "${@:3}" cachepipe key '{branch} {base-branch} {commit}')" "$(token "$1") $(token "$2") abc123"
}

@test "the branch, its base and the commit come from each CI's variables" {
	local github=(GITHUB_ACTIONS=true GITHUB_SHA=abc123 GITHUB_EVENT_PATH=event)
	local gitlab=(GITLAB_CI=true CI_COMMIT_SHA=abc123 CI_DEFAULT_BRANCH=trunk)
	local buildkite=(BUILDKITE=true BUILDKITE_COMMIT=abc123 BUILDKITE_PIPELINE_DEFAULT_BRANCH=trunk)
	local circle=(CIRCLECI=true CIRCLE_SHA1=abc123) jenkins=(JENKINS_URL=http://127.0.0.1/ GIT_COMMIT=abc123)

	echo '{"repository": {"default_branch": "trunk"}}' >event
	revision_is fix/a trunk "${github[@]}" GITHUB_REF=refs/heads/fix/a GITHUB_BASE_REF= GITHUB_HEAD_REF=
	revision_is 'tag v1' trunk "${github[@]}" GITHUB_REF=refs/tags/v1
	revision_is 'pull request 7' next "${github[@]}" GITHUB_REF=refs/pull/7/merge GITHUB_HEAD_REF=trunk GITHUB_BASE_REF=next
	echo '{"pull_request": {"number": 7}}' >event
	revision_is 'pull request 7' next "${github[@]}" GITHUB_REF=refs/heads/trunk GITHUB_HEAD_REF=trunk GITHUB_BASE_REF=next

	revision_is fix/a trunk "${gitlab[@]}" CI_COMMIT_BRANCH=fix/a CI_COMMIT_REF_NAME=fix/a
	revision_is 'tag v1' trunk "${gitlab[@]}" CI_COMMIT_TAG=v1 CI_COMMIT_REF_NAME=v1
	revision_is 'pull request 7' next "${gitlab[@]}" CI_COMMIT_REF_NAME=trunk CI_MERGE_REQUEST_IID=7 \
		CI_MERGE_REQUEST_TARGET_BRANCH_NAME=next

	revision_is fix/a trunk "${buildkite[@]}" BUILDKITE_BRANCH=fix/a BUILDKITE_PULL_REQUEST=false BUILDKITE_PULL_REQUEST_BASE_BRANCH=
	revision_is 'pull request 7' next "${buildkite[@]}" BUILDKITE_BRANCH=trunk BUILDKITE_PULL_REQUEST=7 \
		BUILDKITE_PULL_REQUEST_BASE_BRANCH=next

	revision_is fix/a main "${circle[@]}" CIRCLE_BRANCH=fix/a
	revision_is 'pull request 7' main "${circle[@]}" CIRCLE_BRANCH=pull/7 CIRCLE_PR_NUMBER=7
	revision_is 'pull request 7' main "${circle[@]}" CIRCLE_BRANCH=fix/a CIRCLE_PULL_REQUEST=https://127.0.0.1/o/r/pull/7

	revision_is fix/a main "${jenkins[@]}" GIT_BRANCH=origin/fix/a
	revision_is trunk trunk "${jenkins[@]}" BRANCH_NAME=trunk BRANCH_IS_PRIMARY=true
	revision_is 'pull request 7' next "${jenkins[@]}" BRANCH_NAME=PR-7 CHANGE_ID=7 CHANGE_TARGET=next CHANGE_BRANCH=trunk
}

@test "without a CI they come from git, and no branch's fallback finds another's key" {
	use_directory
	run -2 cachepipe key '{branch}'
	contains "$output" 'no CI variable names it'
	start_repository
	put file 1
	commit_all
	git branch -m master
	equal "$(cachepipe key '{branch} {base-branch} {commit}')" "$(token master) $(token master) $(git rev-parse HEAD)"
	cachepipe save 'k-{branch}-1' file

	git switch -q -c fix-2
	cachepipe save 'k-{branch}-1' file
	git switch -q -c fix
	git branch -q -D master
	run -0 --separate-stderr cachepipe restore --json 'k-{branch}-2' --fallback 'k-{branch}' --fallback 'k-{base-branch}'
	equal "$(jq -r .matched_key <<<"$output")" "k-$(token master)-1"

	git clone -q . ../clone
	git -C ../clone switch -q --detach
	equal "$(cachepipe key -C ../clone '{branch} {base-branch}')" "$(token 'detached HEAD') $(token fix)"
}
