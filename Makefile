BIN := .venv/bin
PACKAGES := kernels core drivers perception daemon deploy offline sim training cli

.PHONY: lint proto

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing && ln -sfn ../.. build/typing/deltarig
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml $(PACKAGES:%=-p deltarig.%)
	$(BIN)/lint-imports --no-cache

proto:
	mkdir -p build/typing && ln -sfn ../.. build/typing/deltarig
	cd build/typing && ../../$(BIN)/uv tool run --from "grpcio-tools==1.71.*" \
		python-grpc-tools-protoc -I. --python_out=. --pyi_out=. deltarig/core/messages.proto
