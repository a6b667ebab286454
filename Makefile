WITH_ENGINE := docker/with-engine.sh
# What the tests use beside the engine, as PROGRAM:DEBIAN_PACKAGE. Tests that lack one are shown as skipped.
TEST_TOOLS := dockerd:docker.io iptables:iptables ip:iproute2 busybox:busybox-static podman:podman \
	catatonit:catatonit bindfs:bindfs tmux:tmux git:git curl:curl ssh:openssh-client openssl:openssl asciinema:asciinema docker-compose:docker-compose \
	ps:procps python3:python3 lowntfs-3g:ntfs-3g zsh:zsh fish:fish runc:runc crun:crun \
	pg_ctlcluster:postgresql redis-server:redis-server

.PHONY: build lint check test demo bench soak test-agents test-clients test-compose test-frameworks test-install test-kubernetes test-vm schemas

build: node_modules/.package-lock.json
	@node scripts/build.js

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts
	@touch $@

lint: node_modules/.package-lock.json
	npx biome ci --error-on-warnings .
	npx tsc

# The quick loop: the tests beside the packages need no engine.
check: lint build
	npx vitest run packages $(ARGS)

test: lint build
	@docker/install.sh $(TEST_TOOLS) || true
	@test/rig/install-tools.sh || true
	$(WITH_ENGINE) npx vitest run $(ARGS)

demo: build
	@$(WITH_ENGINE) docker/demo.sh

bench: build
	@docker/install.sh bwrap:bubblewrap socat:socat rg:ripgrep bindfs:bindfs runc:runc crun:crun \
		busybox:busybox-static docker-compose:docker-compose pg_ctlcluster:postgresql redis-server:redis-server || true
	@$(WITH_ENGINE) node test/bench/main.js $(ARGS)

soak: build
	@$(WITH_ENGINE) node test/soak/main.js $(ARGS)

test-agents: build
	@docker/install.sh busybox:busybox-static pg_ctlcluster:postgresql redis-server:redis-server || true
	$(WITH_ENGINE) test/agents/run.sh $(ARGS)

test-compose: build
	@docker/install.sh busybox:busybox-static docker-compose:docker-compose pg_ctlcluster:postgresql redis-server:redis-server || true
	$(WITH_ENGINE) npx vitest run --config test/compose/slow/vitest.config.js $(ARGS)

test-clients: build
	docker/install.sh java:default-jdk-headless python3:python3 pg_ctlcluster:postgresql sshd:openssh-server chromium:chromium \
		cc:gcc less:less nano:nano perl:perl /usr/bin/pip:python3-pip runsc:runsc
	$(WITH_ENGINE) npx vitest run --config test/clients/vitest.config.js $(ARGS)

test-frameworks: build
	cd examples && npm ci --ignore-scripts
	npx tsc -p examples
	$(WITH_ENGINE) npx vitest run --config examples/test/vitest.config.js $(ARGS)

# npm 12 needs Node 22 or later, and is skipped on an older one.
test-install: build
	TEST_NPMS="10 11 12" $(WITH_ENGINE) npx vitest run test/cli/install.test.js $(ARGS)

test-kubernetes: build
	@docker/install.sh pg_ctlcluster:postgresql redis-server:redis-server || true
	test/kubernetes/run.sh $(ARGS)

test-vm: build
	test/vm/with-vm.sh npx vitest run --config test/vm/vitest.config.js $(ARGS)

schemas: node_modules/.package-lock.json
	node scripts/schemas.js
