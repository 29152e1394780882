openapi: "3.1.0"
info:
  title: mcpsidecar serve
  version: "1"
  description: Sandboxes that run code. MCP is served at /mcp, and so are the routes of E2B's SDKs, under the same tokens.
security: [{bearer: []}]
paths:
  /sessions:
    post:
      operationId: createSession
      summary: Start a session, perhaps from a snapshot. A limit can't be raised above the token's.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SessionRequest"}}}}
      responses:
        "201": &session {description: The session., content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
        default: &error {$ref: "#/components/responses/Error"}
    get:
      operationId: listSessions
      summary: List this token's sessions that have all the labels.
      parameters: &labels
        - {name: label, in: query, description: KEY=VALUE, schema: {type: array, items: {type: string}}}
      responses:
        "200":
          description: The sessions.
          content: {application/json: {schema: {type: object, properties: {sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}}}}}
        default: *error
    delete:
      operationId: deleteSessions
      summary: Delete this token's sessions that have all the labels. At least one label is needed.
      parameters: *labels
      responses:
        "200":
          description: Their ids.
          content: {application/json: {schema: {type: object, properties: {deleted: {type: array, items: {type: string}}}}}}
        default: *error
  /sessions/{id}:
    parameters: [&id {name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: getSession, summary: Inspect a session., responses: {"200": *session, default: *error}}
    delete: {operationId: deleteSession, summary: End a session., responses: {"204": {description: It has gone.}, default: *error}}
  /sessions/{id}/reset:
    parameters: [*id]
    post: {operationId: resetSession, summary: Give a session a new sandbox., responses: {"200": *session, default: *error}}
  /sessions/{id}/extend:
    parameters: [*id]
    post:
      operationId: extendSession
      summary: Set how long a session may live from now, within its max_lifetime.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Extension"}}}}
      responses: {"200": *session, default: *error}
  /sessions/{id}/pause:
    parameters: [*id]
    post: {operationId: pauseSession, summary: "Kill a session's processes, save its files, and free its sandbox.", responses: {"200": *session, default: *error}}
  /sessions/{id}/resume:
    parameters: [*id]
    post: {operationId: resumeSession, summary: Start a paused session again with its files., responses: {"200": *session, default: *error}}
  /sessions/{id}/snapshots:
    parameters: [*id]
    post:
      operationId: saveSnapshot
      summary: Save a session's files. No process is saved.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotRequest"}}}}
      responses:
        "201": &snapshot {description: The snapshot., content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
        default: *error
  /snapshots:
    get:
      operationId: listSnapshots
      summary: List this token's snapshots and paused sessions.
      responses:
        "200":
          description: The snapshots.
          content: {application/json: {schema: {type: object, properties: {snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}}}}}
        default: *error
  /snapshots/{id}:
    parameters: [*id]
    get: {operationId: getSnapshot, summary: Inspect a snapshot., responses: {"200": *snapshot, default: *error}}
    delete: {operationId: deleteSnapshot, summary: Delete a snapshot., responses: {"204": {description: It has gone.}, default: *error}}
  /sessions/{id}/ports/{port}:
    parameters: [*id, {name: port, in: path, required: true, schema: {type: integer}}]
    get:
      operationId: getPort
      summary: Where a port of the session is served, and the token for it.
      responses:
        "200": {description: The port., content: {application/json: {schema: {$ref: "#/components/schemas/Port"}}}}
        default: *error
  /sessions/{id}/commands:
    parameters: [*id]
    post:
      operationId: startCommand
      summary: Start a command in the background. Its stdin stays open.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CommandRequest"}}}}
      responses:
        "201": &command {description: The command., content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}}
        default: *error
    get:
      operationId: listCommands
      summary: List the background commands that run, and the latest that have ended.
      responses:
        "200":
          description: The commands.
          content: {application/json: {schema: {type: object, properties: {commands: {type: array, items: {$ref: "#/components/schemas/Command"}}}}}}
        default: *error
  /sessions/{id}/commands/{command}:
    parameters: &command_path [*id, {name: command, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getCommand
      summary: A background command's state and output. Server-sent events or a WebSocket follow it to its end.
      parameters:
        - {name: from, in: query, description: The offset in its output to start at., schema: {type: integer}}
        - {name: wait, in: query, description: Seconds to wait for it to end., schema: {type: integer}}
      responses: {"200": *command, default: *error}
    delete: {operationId: killCommand, summary: Kill all of a command's processes., responses: {"200": *command, default: *error}}
  /sessions/{id}/commands/{command}/input:
    parameters: *command_path
    post:
      operationId: sendInput
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Input"}}}}
      responses: {"200": *command, default: *error}
  /sessions/{id}/commands/{command}/signal:
    parameters: *command_path
    post:
      operationId: sendSignal
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Signal"}}}}
      responses: {"200": *command, default: *error}
  /sessions/{id}/commands/{command}/resize:
    parameters: *command_path
    post:
      operationId: resizeTerminal
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TerminalSize"}}}}
      responses: {"200": *command, default: *error}
  /sessions/{id}/interpreter:
    parameters: [*id]
    post:
      operationId: runCell
      summary: Run Python in an interpreter that keeps its variables. If Accept names text/event-stream, its output comes live.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Cell"}}}}
      responses:
        "200": {description: What it gave., content: {application/json: {schema: {$ref: "#/components/schemas/CellResult"}}}}
        default: *error
  /sessions/{id}/interpreter/interrupt:
    parameters: [*id]
    post:
      operationId: interruptCell
      requestBody: &context {content: {application/json: {schema: {$ref: "#/components/schemas/Context"}}}}
      responses:
        "200": {description: Whether a cell was running., content: {application/json: {schema: {type: object, properties: {interrupted: {type: boolean}}}}}}
        default: *error
  /sessions/{id}/interpreter/restart:
    parameters: [*id]
    post: {operationId: restartInterpreter, requestBody: *context, responses: {"204": {description: Its variables are gone.}, default: *error}}
  /sessions/{id}/exec:
    parameters: [*id]
    post:
      operationId: exec
      summary: Run a command. If Accept names text/event-stream, its output comes live.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ExecRequest"}}}}
      responses:
        "200":
          description: How it ended. A stream has stdout and stderr events, and then an exit event.
          content:
            application/json: {schema: {$ref: "#/components/schemas/ExecResult"}}
            text/event-stream: {schema: {type: string}}
        default: *error
    get:
      operationId: execOverWebSocket
      summary: Run a command over a WebSocket, with stdin and cancel. The first message is an ExecRequest.
      responses: {"101": {description: The WebSocket.}, default: *error}
  /sessions/{id}/logs:
    parameters: [*id]
    get:
      operationId: getLogs
      summary: The latest commands and their output. A WebSocket follows them.
      responses: {"200": {description: The log., content: {text/plain: {schema: {type: string}}}}, default: *error}
  /sessions/{id}/files:
    parameters:
      - *id
      - &anywhere {name: path, in: query, required: true, description: "Absolute, or relative to the working directory. Links are followed.", schema: {type: string}}
    put:
      operationId: writeFile
      summary: Write a file, and make its folders. A file that it replaces keeps its mode.
      parameters: [&executable {name: executable, in: query, schema: {type: boolean}}]
      requestBody: &bytes {required: true, content: {application/octet-stream: &binary {schema: {type: string, format: binary}}}}
      responses: &written
        "200": {description: It is in place., content: {application/json: {schema: {$ref: "#/components/schemas/Written"}}}}
        default: *error
    get:
      operationId: readFile
      responses: {"200": {description: The file's bytes., content: {application/octet-stream: *binary}}, default: *error}
    delete: {operationId: removeFile, summary: Remove a file or a folder., responses: &removed {"204": {description: It has gone.}, default: *error}}
  /sessions/{id}/listing:
    parameters: [*id, *anywhere, &recursive {name: recursive, in: query, schema: {type: boolean}}]
    get:
      operationId: listFolder
      responses:
        "200": {description: The folder's entries., content: {application/json: &listing {schema: {$ref: "#/components/schemas/Listing"}}}}
        default: *error
  /sessions/{id}/watch:
    parameters: [*id, *anywhere, *recursive]
    get:
      operationId: watchFolder
      responses: {"200": {description: An event for each change., content: {text/event-stream: {schema: {type: string}}}}, default: *error}
  /sessions/{id}/archive:
    parameters: [*id, *anywhere]
    put: {operationId: writeArchive, summary: "Unpack a tar, plain or gzipped, into a folder.", requestBody: *bytes, responses: *written}
    get:
      operationId: readArchive
      summary: A folder's contents as a tar.
      responses: &tar {"200": {description: The tar., content: {application/octet-stream: *binary, application/x-tar: *binary}}, default: *error}
  /sessions/{id}/files/{path}:
    parameters:
      - *id
      - &path {name: path, in: path, required: true, description: "Relative to the working directory. It may have slashes, or be empty. No link is followed.", schema: {type: string}}
    put: {operationId: putFile, summary: "Write a file, and make its folders.", parameters: [*executable], requestBody: *bytes, responses: *written}
    get:
      operationId: getFile
      summary: Read a file, or list a folder.
      parameters: [*recursive]
      responses:
        "200": {description: "The file's bytes, or the folder's entries.", content: {application/octet-stream: *binary, application/json: *listing}}
        default: *error
    delete: {operationId: deleteFile, summary: Remove a file or a folder., responses: *removed}
  /sessions/{id}/archive/{path}:
    parameters: [*id, *path]
    put: {operationId: putArchive, summary: "Unpack a tar, plain or gzipped, into a folder.", requestBody: *bytes, responses: *written}
    get: {operationId: getArchive, summary: A folder's contents as a tar., responses: *tar}
  /health:
    get:
      operationId: getHealth
      security: []
      responses: {"200": {description: The status is ok.}, "503": {description: "The status is engine_down, sessions_failing, not_recording or draining."}}
  /metrics:
    get:
      operationId: getMetrics
      security: []
      responses: {"200": {description: Prometheus text., content: {text/plain: {schema: {type: string}}}}}
components:
  securitySchemes: {bearer: {type: http, scheme: bearer}}
  responses:
    Error:
      description: Why the request failed. 429 and 503 come with Retry-After.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties: {error: {type: object, required: [code, message], properties: {code: {type: string}, message: {type: string}}}}
  schemas:
    SessionRequest:
      type: object
      additionalProperties: false
      properties:
        image: {type: string, description: An allowed image or template.}
        template: {type: string, description: The same as image.}
        snapshot: {type: string, description: The id or name of a snapshot whose files it starts with.}
        labels: &texts {type: object, additionalProperties: {type: string}}
        env: *texts
        on_timeout: &on_timeout {type: string, enum: [end, pause]}
        allowed_domains: &list {type: array, items: {type: string}}
        allowed_ip_addresses: *list
        denied_domains: *list
        cpus: {type: number}
        memory: &size {type: [integer, string], description: "Bytes, or a size such as 256m."}
        disk: *size
        pids: {type: integer}
        network: {type: boolean}
        timeout: &time {type: [number, string], description: "Seconds, or a time such as 10m."}
        max_timeout: *time
        idle_timeout: *time
        lifetime: *time
    Session:
      type: object
      required: [id, image, state, labels, created_utc, cpus, memory, disk, pids, network, timeout, idle_timeout, lifetime]
      properties:
        id: {type: string}
        image: {type: string}
        image_id: {type: [string, "null"]}
        container_name: {type: [string, "null"]}
        state: {type: string, enum: [ready, busy, lost, paused, ended]}
        detail: {type: string, description: Why it is lost.}
        workdir: {type: string}
        snapshot: {type: string}
        on_timeout: *on_timeout
        allowed_domains: *list
        allowed_ip_addresses: *list
        denied_domains: *list
        expires_utc: {type: string}
        max_timeout: {type: number}
        max_lifetime: {type: number}
        labels: *texts
        created_utc: {type: string}
        cpus: {type: number}
        memory: {type: integer}
        disk: {type: integer}
        pids: {type: integer}
        network: {type: boolean}
        timeout: {type: number}
        idle_timeout: {type: number}
        lifetime: {type: number}
    ExecRequest:
      type: object
      required: [command]
      additionalProperties: false
      properties:
        command: &words {type: [array, string], items: {type: string}, description: "Words, or a line for sh -c."}
        stdin: {type: string}
        stdin_base64: {type: string}
        env: *texts
        cwd: {type: string, description: "Absolute, or relative to the working directory."}
        timeout: *time
    ExecResult:
      type: object
      required: [outcome, exit_code, stdout, stderr, truncated, stdout_bytes, stderr_bytes, duration_ms]
      properties:
        outcome: &outcome {type: string, enum: [exited, signaled, timeout, cancelled, out_of_memory, disk_full, process_limit, not_started, sandbox_lost]}
        exit_code: {type: integer}
        detail: {type: string}
        stdout: {type: string}
        stderr: {type: string}
        stdout_base64: &exact {type: string, description: "The exact bytes, only where they are not UTF-8."}
        stderr_base64: *exact
        truncated: {type: boolean}
        stdout_bytes: {type: integer}
        stderr_bytes: {type: integer}
        duration_ms: {type: integer}
    Listing:
      type: object
      required: [entries, truncated]
      properties:
        truncated: {type: boolean}
        entries:
          type: array
          items:
            type: object
            properties:
              path: {type: string}
              type: &kind {type: string, enum: [file, directory, link, other]}
              size: {type: integer}
              executable: {type: boolean}
              modified_utc: {type: string}
              mode: {type: integer}
              owner: {type: string}
              group: {type: string}
              target: {type: string}
              target_type: *kind
              attributes: *texts
    Written:
      type: object
      required: [path, size]
      properties: {path: {type: string}, size: {type: integer}}
    Extension:
      type: object
      required: [remaining]
      properties: {remaining: *time}
    SnapshotRequest:
      type: object
      properties: {name: {type: string}}
    Snapshot:
      type: object
      required: [id, name, image, session, size, paused, created_utc, expires_utc]
      properties:
        id: {type: string}
        name: {type: string}
        image: {type: string}
        session: {type: string}
        size: {type: integer}
        paused: {type: boolean}
        created_utc: {type: string}
        expires_utc: {type: string}
    Port:
      type: object
      required: [url, token, browser_url]
      properties: {url: {type: string}, token: {type: string}, browser_url: {type: string}}
    TerminalSize:
      type: object
      properties: {rows: {type: integer}, columns: {type: integer}}
    CommandRequest:
      type: object
      required: [command]
      additionalProperties: false
      properties:
        command: *words
        stdin: {type: string}
        stdin_base64: {type: string}
        env: *texts
        cwd: {type: string}
        timeout: *time
        terminal: {$ref: "#/components/schemas/TerminalSize"}
    Command:
      type: object
      description: It has an outcome once it has ended. Only getCommand gives its output.
      required: [id, pid, command, terminal, state, started_utc]
      properties:
        id: {type: string}
        pid: {type: integer}
        command: *list
        terminal: {type: boolean}
        state: {type: string, enum: [running, ended]}
        started_utc: {type: string}
        outcome: *outcome
        exit_code: {type: integer}
        detail: {type: string}
        duration_ms: {type: integer}
        stdout_bytes: {type: integer}
        stderr_bytes: {type: integer}
        stdout: {type: string}
        stderr: {type: string}
        stdout_base64: *exact
        stderr_base64: *exact
        offset: {type: integer, description: The value of `from` for the output that follows.}
        dropped_bytes: {type: integer}
        has_more: {type: boolean}
    Input:
      type: object
      properties: {text: {type: string}, text_base64: {type: string}, eof: {type: boolean}}
    Signal:
      type: object
      required: [signal]
      properties: {signal: {type: string, description: "Such as INT, TERM or KILL."}}
    Context:
      type: object
      properties: {context: {type: string}}
    Cell:
      type: object
      required: [code]
      properties:
        code: {type: string}
        context: {type: string, description: Each name has an interpreter of its own.}
        env: *texts
        timeout: *time
    CellResult:
      type: object
      required: [outcome, stdout, stderr, truncated, results, results_left_out, error, state_lost, duration_ms]
      properties:
        outcome: {type: string, description: "ok, error, timeout or cancelled, or how the interpreter's process ended."}
        detail: {type: string}
        stdout: {type: string}
        stderr: {type: string}
        stdout_base64: *exact
        stderr_base64: *exact
        truncated: {type: boolean}
        results:
          type: array
          items:
            type: object
            properties:
              is_main: {type: boolean}
              data: {type: object, description: "By media type. Binary formats are in base64."}
              table: {type: object, description: "For a DataFrame: columns, index, rows and row_count."}
        results_left_out: {type: integer}
        error: {type: [object, "null"], properties: {name: {type: string}, value: {type: string}, traceback: {type: string}}}
        state_lost: {type: boolean}
        execution_count: {type: integer}
        duration_ms: {type: integer}
