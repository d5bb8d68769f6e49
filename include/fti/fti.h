/* The Fault Tolerance Interface, as of FTI 1.6, on belay's levels. See docs/fti.md.
 *
 * A call returns FTI_SCES or FTI_NSCS unless it says otherwise, and names the cause of a failure
 * on standard error. A call is local unless it says that it is collective, which it then is on
 * FTI_COMM_WORLD. One thread calls at a time. */

#ifndef BELAY_FTI_H
#define BELAY_FTI_H

/* Programs count on getting these through fti.h. */
#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FTI_BUFS 256
#define FTI_WORD 16

#define FTI_SCES 0    /* Success. */
#define FTI_DONE 1    /* A checkpoint was taken. */
#define FTI_HEAD 2    /* This rank was a head, and the application has finished. */
#define FTI_NSCS (-1) /* Failure. */
#define FTI_NREC (-2) /* Nothing could be recovered. */

/* What has become of a file given to FTI_SendFile. */
#define FTI_SI_NINI 0 /* There is no such request. */
#define FTI_SI_PEND 1
#define FTI_SI_ACTV 2
#define FTI_SI_SCES 3
#define FTI_SI_FAIL 4

/* What a head expects from each rank of its node, under final_tag. FTI_Finalize sends it. */
#define FTI_ENDW 995

/* The values of verbosity, and those of ckpt_io plus 1000. */
#define FTI_DBUG 1
#define FTI_INFO 2
#define FTI_WARN 3
#define FTI_EROR 4
#define FTI_IO_POSIX 1001
#define FTI_IO_MPI 1002
#define FTI_IO_FTIFF 1003
#define FTI_IO_SIONLIB 1004
#define FTI_IO_HDF5 1005

#ifndef talloc
#define talloc(T, count) ((T*)malloc((count) * sizeof(T)))
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int fti_id_t;
typedef fti_id_t FTIT_type;
typedef unsigned long long FTIT_hsize_t;

/* Every checkpoint is complete in itself, whichever of these has written it. */
typedef enum {
  FTI_L1 = 1,
  FTI_L2 = 2,
  FTI_L3 = 3,
  FTI_L4 = 4,
  FTI_L1_DCP = 5,
  FTI_L2_DCP = 6,
  FTI_L3_DCP = 7,
  FTI_L4_DCP = 8,
  FTI_L4_H5_SINGLE = 9,
  FTI_MIN_LEVEL_ID = 1,
  FTI_MAX_LEVEL_ID = 9
} FTIT_level;

typedef struct FTIT_H5Group {
  int id;
  char name[FTI_BUFS];
  char fullName[FTI_BUFS];
  int childrenNo;
  int childrenID[FTI_BUFS];
} FTIT_H5Group;

typedef struct FTIT_dimension {
  int ndims;
  unsigned long long count[32];
} FTIT_dimension;

typedef struct FTIT_attribute {
  FTIT_dimension dim;
  char name[FTI_BUFS];
} FTIT_attribute;

typedef enum { FTI_ATTRIBUTE_NAME = 1, FTI_ATTRIBUTE_DIM = 2 } FTIT_attributeFlag;

/* For the older way to describe a struct. */
typedef struct FTIT_typeField {
  int typeID;
  int offset;
  int rank;
  int dimLength[32];
  char name[FTI_BUFS];
} FTIT_typeField;

typedef struct FTIT_complexType {
  char name[FTI_BUFS];
  int length;
  FTIT_typeField field[FTI_BUFS];
} FTIT_complexType;

/* What FTI_GetConfig gives: of FTI's members, those that config.fti sets and belay heeds. */
typedef struct FTIT_configuration {
  char cfgFile[FTI_BUFS];
  char localDir[FTI_BUFS];
  char glbalDir[FTI_BUFS];
  char h5SingleFileDir[FTI_BUFS];
  char h5SingleFilePrefix[FTI_BUFS];
  int ioMode; /* -1 after a failure. */
  int verbosity;
  int saveLastCkpt;
  int finalTag;
  int generalTag;
  int test;
  bool stagingEnabled;
  bool dcpPosix;
  bool keepL4Ckpt;
  bool keepHeadsAlive;
  bool h5SingleFileEnable;
  bool h5SingleFileKeep;
  bool h5SingleFileIsInline;
} FTIT_configuration;

typedef struct FTIT_execution {
  char id[FTI_BUFS];
  int reco;
  int syncIterMax;
  int fastForward;
} FTIT_execution;

typedef struct FTIT_topology {
  int nbProc;
  int nbNodes;
  int myRank;
  int nodeSize;
  int nbHeads;
  int nbApprocs;
  int groupSize;
} FTIT_topology;

typedef struct FTIT_checkpoint {
  int isInline;
  int ckptIntv;
  int ckptDcpIntv;
} FTIT_checkpoint;

typedef struct FTIT_injection {
  int rank;
  int index;
  int position;
  int number;
  int frequency;
} FTIT_injection;

typedef struct FTIT_allConfiguration {
  FTIT_configuration configuration;
  FTIT_execution execution;
  FTIT_topology topology;
  FTIT_checkpoint checkpoint[5]; /* By level, from 1. */
  FTIT_injection injection;
} FTIT_allConfiguration;

/* The application's ranks: all but the heads. */
extern MPI_Comm FTI_COMM_WORLD;

/* char, short, int, long; the same unsigned; float, double, long double. */
extern fti_id_t FTI_CHAR, FTI_SHRT, FTI_INTG, FTI_LONG;
extern fti_id_t FTI_UCHR, FTI_USHT, FTI_UINT, FTI_ULNG;
extern fti_id_t FTI_SFLT, FTI_DBLE, FTI_LDBE;

/* Collective on `comm`. After FTI_NREC the run may go on from its initial state. A head stays in
 * here until the application has finished, and then ends its process or returns FTI_HEAD. */
int FTI_Init(const char* config_file, MPI_Comm comm);
/* Collective. */
int FTI_Finalize(void);
/* The value of `failure` while there is something to recover. 0 once FTI_Recover or FTI_Snapshot
 * has recovered it; FTI_RecoverVar leaves it as it is. */
int FTI_Status(void);
/* Reads the file as it is now. It needs no FTI_Init. */
FTIT_allConfiguration FTI_GetConfig(const char* config_file, MPI_Comm comm);

/* Call it again whenever the variable moves or changes its size. It may be on the GPU. */
int FTI_Protect(int id, void* data, int64_t count, fti_id_t type);
/* The id of this name, or FTI_NSCS. The first call gives a new name one. */
int FTI_setIDFromString(const char* name);
int FTI_getIDFromString(const char* name);

/* Collective. Returns FTI_DONE once the checkpoint is committed. */
int FTI_Checkpoint(int id, int level);
/* Collective. Recovers if FTI_Status says so, and returns FTI_SCES or FTI_NREC. Otherwise takes
 * the checkpoint that is due, if any, and then returns FTI_DONE. */
int FTI_Snapshot(void);

/* A checkpoint variable by variable. The first and the last call are collective. Unless
 * `activate` is true, none of the three does anything. */
int FTI_InitICP(int id, int level, bool activate);
int FTI_AddVarICP(int id);
int FTI_FinalizeICP(void);

/* These are local, and give this rank's part of the last checkpoint. */
/* Returns FTI_SCES or FTI_NREC. */
int FTI_Recover(void);
int FTI_RecoverVarInit(void);
/* Returns FTI_SCES or FTI_NREC. */
int FTI_RecoverVar(int id);
int FTI_RecoverVarFinalize(void);
/* In bytes; 0 if it is not stored. */
int64_t FTI_GetStoredSize(int id);
/* While FTI_Status is not 0: reallocates to the stored size, and protects the result. On a
 * failure it returns `data`. */
void* FTI_Realloc(int id, void* data);

/* Types, and the names and shapes under which variables are stored. */
int FTI_InitType(fti_id_t* type, int size);
/* Returns the new type, or FTI_NSCS. */
fti_id_t FTI_InitCompositeType(const char* name, size_t size, FTIT_H5Group* group);
int FTI_AddScalarField(fti_id_t composite, const char* name, fti_id_t type, size_t offset);
int FTI_AddVectorField(fti_id_t composite, const char* name, fti_id_t type, size_t offset,
                       int dimensions, const int* extents);
void FTI_AddSimpleField(FTIT_complexType* definition, const FTIT_type* type, size_t offset,
                        int field, const char* name);
void FTI_AddComplexField(FTIT_complexType* definition, const FTIT_type* type, size_t offset,
                         int dimensions, const int* extents, int field, const char* name);
int FTI_InitComplexType(FTIT_type* type, FTIT_complexType* definition, int fields, size_t size,
                        const char* name, FTIT_H5Group* group);
int FTI_InitGroup(FTIT_H5Group* group, const char* name, FTIT_H5Group* parent);
int FTI_RenameGroup(FTIT_H5Group* group, const char* name);
int FTI_DefineDataset(int id, int dimensions, const int* extents, const char* name,
                      FTIT_H5Group* group);
/* `which` is one FTIT_attributeFlag, or both. */
int FTI_SetAttribute(int id, FTIT_attribute attribute, int which);

/* Global datasets, which FTI_L4_H5_SINGLE writes for a restart on any ranks. A subset says where in
 * one a protected variable lies. The slowest dimension comes first. */
int FTI_DefineGlobalDataset(int dataset, int dimensions, const FTIT_hsize_t* extents,
                            const char* name, FTIT_H5Group* group, fti_id_t type);
int FTI_UpdateGlobalDataset(int dataset, int dimensions, const FTIT_hsize_t* extents);
int FTI_AddSubset(int id, int dimensions, const FTIT_hsize_t* offset, const FTIT_hsize_t* count,
                  int dataset);
int FTI_UpdateSubset(int id, int dimensions, const FTIT_hsize_t* offset, const FTIT_hsize_t* count,
                     int dataset);
/* After a start with failure = 3: gives the dataset the extents that it has in the file. */
int FTI_RecoverDatasetDimension(int dataset);
/* Returns the number of dimensions, or FTI_NSCS. */
int FTI_GetDatasetRank(int dataset);
/* Returns the extents, for you to free, or null. */
FTIT_hsize_t* FTI_GetDatasetSpan(int dataset, int dimensions);

/* Staging. */
int FTI_GetStageDir(char* folder, int room);
/* Returns the request's id, or FTI_NSCS. */
int FTI_SendFile(const char* local_path, const char* remote_path);
/* Returns an FTI_SI_ value, or FTI_NSCS. A request is forgotten once its end has been told. */
int FTI_GetStageStatus(int request);

/* Returns FTI_SCES only if it has flipped a bit, as the section [injection] asks. */
int FTI_BitFlip(int id);

/* FTI's later sources take extents of 64 bits. The two calls lead here if they are given those. */
int FTI_DefineDataset64(int id, int dimensions, const void* extents, const char* name,
                        FTIT_H5Group* group);
int FTI_AddVectorField64(fti_id_t composite, const char* name, fti_id_t type, size_t offset,
                         int dimensions, const void* extents);

#pragma GCC visibility pop
#ifdef __cplusplus
}

extern "C++" {
template <class Extent, size_t Bytes = sizeof(Extent)>
struct FTIT_wide {};
template <class Extent>
struct FTIT_wide<Extent, 8> {
  typedef int result;
};
template <class Extent>
typename FTIT_wide<Extent>::result FTI_DefineDataset(int id, int dimensions, Extent* extents,
                                                     const char* name, FTIT_H5Group* group) {
  return FTI_DefineDataset64(id, dimensions, extents, name, group);
}
template <class Extent>
typename FTIT_wide<Extent>::result FTI_AddVectorField(fti_id_t composite, const char* name,
                                                      fti_id_t type, size_t offset, int dimensions,
                                                      Extent* extents) {
  return FTI_AddVectorField64(composite, name, type, offset, dimensions, extents);
}
}
#else
#define BELAY_FTI_IF(type, call) type* : call##64, const type* : call##64
#define BELAY_FTI_FOR(call, ...)                                                                \
  __extension__ _Generic((__VA_ARGS__), BELAY_FTI_IF(long, call), BELAY_FTI_IF(long long, call), \
                         BELAY_FTI_IF(unsigned long, call),                                     \
                         BELAY_FTI_IF(unsigned long long, call), default : call)
#define FTI_AddVectorField(composite, name, type, offset, dimensions, ...) \
  (BELAY_FTI_FOR(FTI_AddVectorField, __VA_ARGS__))(composite, name, type, offset, dimensions, __VA_ARGS__)
/* A literal such as (int[]){2, 3} reaches a macro in parts. Its first part, closed, has its type. */
#define BELAY_FTI_WHOLE(extents, ...) extents
#define BELAY_FTI_CLOSED(part, ...) part }
#define BELAY_FTI_35TH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, \
                       y, z, A, B, C, D, E, F, G, H, chosen, ...) chosen
#define BELAY_FTI_CHOOSE(P, ...)                                                                   \
  BELAY_FTI_35TH(__VA_ARGS__, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, \
                 P, P, P, P, P, P, P, P, P, BELAY_FTI_WHOLE, 0)
#define BELAY_FTI_EXTENTS(...) BELAY_FTI_CHOOSE(BELAY_FTI_CLOSED, __VA_ARGS__)(__VA_ARGS__)
#define FTI_DefineDataset(id, dimensions, ...) \
  (BELAY_FTI_FOR(FTI_DefineDataset, BELAY_FTI_EXTENTS(__VA_ARGS__)))(id, dimensions, __VA_ARGS__)
#endif


#endif
