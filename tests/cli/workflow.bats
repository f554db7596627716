# Not under sanitizers: it tests the action under act.

load ../lib/harness

@test "a workflow misses and saves in its post step, then hits, then falls back" {
	need_act
	need node
	mkdir -p .github/workflows
	cp -r "$ROOT/scripts/action" action
	cat >.github/workflows/ci.yml <<-'END'
		on: push
		jobs:
		  build:
		    runs-on: host
		    steps:
		      - uses: actions/checkout@v4
		      - id: cache
		        uses: ./action
		        with:
		          key: Deps-{os},${{ env.LOCK }}
		          restore-keys: Deps-{os},
		          path: |
		            deps/*
		            !deps/*.log
		      - id: elsewhere
		        uses: ./action/restore
		        with:
		          key: Deps-{os},${{ env.LOCK }}
		          path: other
		      - run: |
		          echo "hit=[${{ steps.cache.outputs.cache-hit }}] other=[${{ steps.elsewhere.outputs.cache-hit }}]" \
		            "has=[$(cat deps/* 2>/dev/null)]"
		          mkdir -p deps other && echo "$LOCK" >deps/lock && echo noise >deps/a.log
		      - if: env.LOCK == 'b'
		        uses: ./action/save
		        with:
		          key: Deps-{os},b
		          path: other
	END
	git init -q -b main . && git add . && git -c user.name=t -c user.email=t@example.com commit -qm workflow
	act_command "$(free_port)" "$SCRATCH/cache"

	run -0 "${ACT_COMMAND[@]}" --env LOCK=a
	contains "$output" 'hit=[] other=[] has=[]'
	contains "${output#*Run Post}" 'Packed and uploaded'
	run -0 "${ACT_COMMAND[@]}" --env LOCK=a
	contains "$output" 'hit=[true] other=[] has=[a]'
	lacks "$output" 'Packed and uploaded'
	run -0 "${ACT_COMMAND[@]}" --env LOCK=b
	contains "$output" 'hit=[false] other=[] has=[a]'
	run -0 "${ACT_COMMAND[@]}" --env LOCK=b
	contains "$output" 'hit=[true] other=[true] has=[b]'
}

@test "a bare step caches what the project needs, for each leg of a matrix" {
	need_act
	need node
	mkdir -p .github/workflows
	cp -r "$ROOT/scripts/action" action
	# act builds in a new directory each time.
	printf 'caches:\n  - name: out\n    paths: [out]\n    relocatable: true\n' >.cachepipe.yml
	cat >.github/workflows/ci.yml <<-'END'
		on: push
		jobs:
		  build:
		    runs-on: host
		    strategy:
		      matrix:
		        cc: [gcc, clang]
		    steps:
		      - uses: actions/checkout@v4
		      - id: cache
		        uses: ./action
		      - run: |
		          echo "${{ matrix.cc }}: hit=[${{ steps.cache.outputs.cache-hit }}] has=[$(cat out/by 2>/dev/null)]"
		          mkdir -p out && echo ${{ matrix.cc }} >out/by
	END
	git init -q -b main . && git add . && git -c user.name=t -c user.email=t@example.com commit -qm workflow
	act_command "$(free_port)" "$SCRATCH/cache"

	run -0 "${ACT_COMMAND[@]}"
	contains "$output" 'gcc: hit=[] has=[]'
	contains "$output" 'clang: hit=[] has=[]'
	run -0 "${ACT_COMMAND[@]}"
	contains "$output" 'gcc: hit=[true] has=[gcc]'
	contains "$output" 'clang: hit=[true] has=[clang]'
}
