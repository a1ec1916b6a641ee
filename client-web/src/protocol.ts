// The only importer of the generated schema.
export * from "./gen/graphstep/v1/debugger_pb";
export * from "./gen/graphstep/v1/event_pb";
export * from "./gen/graphstep/v1/graph_pb";
export * from "./gen/graphstep/v1/health_pb";
export * from "./gen/graphstep/v1/socket_pb";
export * from "./gen/graphstep/v1/study_pb";
export * from "./gen/graphstep/v1/tensor_pb";
