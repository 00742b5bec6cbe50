# The applications that the hand-off is tested with. Each has an environment of its own, with the client and no desk.
LANGGRAPH_0.6 := langgraph==0.6.11
LANGGRAPH_1.0 := langgraph==1.0.10
LANGGRAPH_1.2 := langgraph==1.2.25
LANGGRAPH_1.3 := langgraph==1.3.6 langgraph-checkpoint-mongodb==0.5.1
APPLICATIONS := $(patsubst %,.tools/langgraph-%/installed,0.6 1.0 1.2 1.3)

compat: $(APPLICATIONS) .tools/js/installed .tools/mongodb/bin/mongod

.tools/langgraph-%/installed: compat.mk client/pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python \
		$(LANGGRAPH_$*) langgraph-checkpoint-sqlite --editable client
	@touch $@

.tools/js/installed: compat.mk
	npm install --silent --no-audit --save-exact --prefix $(@D) @langchain/langgraph@1.7.5 \
		@langchain/langgraph-checkpoint-postgres@1.2.0 @langchain/core@1.5.1 langchain@1.6.7 zod@4.6.7
	@touch $@

.tools/mongodb/bin/mongod:
	@command -v micromamba >/dev/null || { echo "The MongoDB tests need micromamba, to install its server"; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/mongodb --override-channels --channel conda-forge mongodb

# Savers that the desk cannot read. The tests import them beside the desk, so what the two share has the desk's version.
SAVERS := 'langgraph-checkpoint-aws[valkey]==1.2.6' 'langgraph-checkpoint-mysql[pymysql]==3.0.0' valkey==6.2.0 \
	pymysql==1.2.4 boto3==1.45.11 'moto[dynamodb]==5.2.7' flask==3.1.3 flask-cors==6.1.0

compat: .tools/savers/installed .tools/saver-servers/bin/mysqld

.tools/savers/installed: compat.mk requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --constraint requirements-dev.txt $(SAVERS)
	@touch $@

# The saver's tables need MD5(), which MySQL 9.6 has moved out of the server.
.tools/saver-servers/bin/mysqld:
	@command -v micromamba >/dev/null || { echo "The saver tests need micromamba, to install their servers"; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/saver-servers --override-channels --channel conda-forge \
		mysql-server=9.5.0 valkey-server=9.1.0

# The Agent Approval Protocol's own package, with two of the frameworks that it has adapters for.
compat: .tools/agents/installed

.tools/agents/installed: compat.mk | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python \
		agentapprovalprotocol==0.3.3 pydantic-ai-slim==2.85.0 openai-agents==0.30.0
	@touch $@

# An independent mock of Slack's Web API, which needs a newer Node.js than Debian's. Its version 1 is another project.
compat: .tools/emulate/node_modules/emulate/package.json

.tools/emulate/node_modules/emulate/package.json:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/node --override-channels --channel conda-forge nodejs=24
	npm install --silent --no-audit --save-exact --prefix .tools/emulate emulate@0.12.2

# Debian's package would start a server on port 80.
compat: .tools/caddy/bin/caddy

.tools/caddy/bin/caddy:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/caddy --override-channels --channel conda-forge caddy
