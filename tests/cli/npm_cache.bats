# Where --auto takes npm's cache to be, held against the real npm's own answer.
# shellcheck disable=SC2016 # npm expands what is quoted.
load ../lib/harness
load ../lib/repository

setup() {
	harness_setup
	need npm
	use_directory
	start_repository
	put package.json '{}'
	put package-lock.json '"integrity"'
	export npm_config_update_notifier=false
}

agrees_with_npm() {
	equal "$(planned .caches[0].paths --only npm | sed "s|^~|$HOME|")" "$(npm config get cache)/_cacache/content-v2"
}

@test "npm is not started where nothing can have moved its cache" {
	[[ $(realpath "$(type -P npm)") == */lib/node_modules/npm/bin/npm-cli.js ]] || skip 'npm is laid out otherwise'
	put .npmrc 'registry=http://127.0.0.1:1/cache/'
	agrees_with_npm
	equal "$(NODE_OPTIONS=--no-such-option planned .caches[0].left_out --only npm)" null
}

@test "npm's cache is followed wherever a variable or a file moves it" {
	NPM_CONFIG_CACHE=$SCRATCH/variable agrees_with_npm

	put "$SCRATCH/other" "cache=$SCRATCH/named"
	npm_config_userconfig=$SCRATCH/other agrees_with_npm

	put "$SCRATCH/prefix/etc/npmrc" "cache=$SCRATCH/global"
	put "$HOME/.npmrc" "prefix=$SCRATCH/prefix"
	agrees_with_npm

	rm "$HOME/.npmrc"
	printf 'fund=false\r\n cache = ${HOME}/project\r\n' >.npmrc
	agrees_with_npm
}
