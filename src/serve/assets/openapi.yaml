openapi: "3.1.0"
info:
  title: mcpsidecar serve
  version: "1"
  description: Sandboxes that run code. MCP is served at /mcp, under the same tokens.
security: [{bearer: []}]
paths:
  /sessions:
    post:
      operationId: createSession
      summary: Start a session. A limit may be lowered, and never raised.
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
  /sessions/{id}/files/{path}:
    parameters:
      - *id
      - &path {name: path, in: path, required: true, description: "Relative to /app. It may have slashes, or be empty.", schema: {type: string}}
    put:
      operationId: putFile
      summary: Write a file, and make its folders.
      parameters: [{name: executable, in: query, schema: {type: boolean}}]
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        "200": &written
          description: It is in place.
          content: {application/json: {schema: {type: object, properties: {path: {type: string}, size: {type: integer}}}}}
        default: *error
    get:
      operationId: getFile
      summary: Read a file, or list a folder.
      parameters: [{name: recursive, in: query, schema: {type: boolean}}]
      responses:
        "200":
          description: The file's bytes, or the folder's entries.
          content: {application/octet-stream: {}, application/json: {schema: {$ref: "#/components/schemas/Listing"}}}
        default: *error
    delete: {operationId: deleteFile, summary: Remove a file or a folder., responses: {"204": {description: It has gone.}, default: *error}}
  /sessions/{id}/archive/{path}:
    parameters: [*id, *path]
    put:
      operationId: putArchive
      summary: Unpack a tar, plain or gzipped, into a folder.
      requestBody: {content: {application/x-tar: {}}}
      responses: {"200": *written, default: *error}
    get:
      operationId: getArchive
      summary: A folder's contents as a tar.
      responses: {"200": {description: The tar., content: {application/x-tar: {}}}, default: *error}
  /health:
    get:
      operationId: getHealth
      security: []
      responses: {"200": {description: The status is ok.}, "503": {description: The status is engine_down or draining.}}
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
        labels: &texts {type: object, additionalProperties: {type: string}}
        cpus: {type: number}
        memory: &size {type: [integer, string], description: "Bytes, or a size such as 256m."}
        disk: *size
        pids: {type: integer}
        network: {type: boolean}
        timeout: &time {type: [number, string], description: "Seconds, or a time such as 10m."}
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
        state: {enum: [ready, busy, lost, ended]}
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
        command: {type: [array, string], items: {type: string}, description: "Words, or a line for sh -c."}
        stdin: {type: string}
        stdin_base64: {type: string}
        env: *texts
        cwd: {type: string, description: "Absolute, or relative to /app."}
        timeout: *time
    ExecResult:
      type: object
      required: [outcome, exit_code, stdout, stderr, truncated, stdout_bytes, stderr_bytes, duration_ms]
      properties:
        outcome: {enum: [exited, signaled, timeout, cancelled, out_of_memory, disk_full, process_limit, not_started, sandbox_lost]}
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
              type: {enum: [file, directory, link, other]}
              size: {type: integer}
              executable: {type: boolean}
              modified_utc: {type: string}
