id: maker-cli
title: The maker, installed and used in another repository

scaffold:
  - go -C "$GATE_TOOL" build -buildvcs=false -o ~/.local/bin/maker ./cmd/maker
  - |
    cat > network.json <<'JSON'
    {"name": "network", "region": "us-east-1", "steps": [
      {"args": ["ec2", "create-vpc", "--cidr-block", "10.0.0.0/16"], "produces": {"VPC_ID": "$.Vpc.VpcId"}},
      {"args": ["ec2", "create-subnet", "--vpc-id", "<VPC_ID>"]},
      {"args": ["ec2", "create-subnet", "--vpc-id", "<VPC_ID>"]}
    ]}
    JSON
  - git add network.json && git commit --quiet --message "Plan a network"

preconditions:
  - branch: main
  - clean_tree: true
  - program: maker

state:
  checkpoints: find ~ -path '*/.maker/checkpoints/*.json' | wc -l

test_cases:
  - name: "check: counts the steps and runs none"
    inputs:
      command: maker check network.json
    expected:
      exit_code: 0
      stdout_equals: "ok: 2 planned, 1 pruned"
      state: { checkpoints: 0, clean_tree: true }

  - name: "check: refuses a plan with no region"
    inputs:
      setup:
        - sed 's/us-east-1//' network.json > broken.json
      command: maker check broken.json --json
    expected:
      exit_code: 2
      stderr_contains: plan has no region
      stdout_json: { ok: boolean, error: string, planned: integer }

  - name: "run: makes the network and saves its progress"
    inputs:
      setup:
        - |
          gate fake add <<'TOML'
          [[fake]]
          program = "aws"
          args = ["ec2", "create-vpc"]
          times = 1
          replies = [{ stdout = '{"Vpc": {"VpcId": "vpc-1"}}' }]

          [[fake]]
          program = "aws"
          args = ["ec2", "create-subnet"]
          flags = { "--vpc-id" = "vpc-1" }
          times = 1
          replies = [{ stdout = "{}" }]
          TOML
      command: maker run network.json
    expected:
      exit_code: 0
      stdout_matches: "^ran +ec2 create-subnet$"
      state:
        checkpoints: 1
        file_contains: { ~/.maker/checkpoints/network.json: vpc-1 }

  # No fake answers here, so any call to aws would be a leak.
  - name: "run: resumes, and makes nothing twice"
    continues: true
    inputs:
      command: maker run network.json
    expected:
      exit_code: 0
      stdout_matches: ["^resumed +ec2 create-vpc$", "^resumed +ec2 create-subnet$"]

cleanup:
  - rm -rf ~/.maker
