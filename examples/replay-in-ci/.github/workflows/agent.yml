name: Agent
on: [push, pull_request]

permissions:
  contents: read

jobs:
  replay:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      # Set two variables of your repository: where mcpsidecar's source is, and the commit to build.
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.local/bin/mcpsidecar
          key: mcpsidecar-${{ vars.MCPSIDECAR_COMMIT }}
      - name: Build mcpsidecar
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          URL: ${{ vars.MCPSIDECAR_GIT_URL }}
          COMMIT: ${{ vars.MCPSIDECAR_COMMIT }}
        run: |
          git clone "$URL" "$RUNNER_TEMP/mcpsidecar"
          cd "$RUNNER_TEMP/mcpsidecar"
          git checkout "$COMMIT"
          scripts/build
          install -D build/mcpsidecar ~/.local/bin/mcpsidecar

      - name: Replay the agent
        run: |
          mcpsidecar run --replay recording.jsonl > "$RUNNER_TEMP/answer.txt"
          diff expected.txt "$RUNNER_TEMP/answer.txt"

      - name: Describe the run
        if: ${{ !cancelled() }}
        run: |
          mcpsidecar runs show --markdown >> "$GITHUB_STEP_SUMMARY"
          mcpsidecar runs report --output report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
